package access

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
)

const unlessEncrypted = "or, if a mesh or proxy encrypts them, --allow-plaintext"

// MayListen refuses an address beyond loopback where anybody could get in, or tokens would come in the clear.
func (c *Control) MayListen(address string) error {
	host, _, err := net.SplitHostPort(address)
	switch {
	case err != nil:
		return fmt.Errorf("--listen: %q is not an address: want host:port, such as 127.0.0.1:8379", address)
	case IsLoopback(host):
	case !c.Authenticates() && !c.cfg.AllowAnonymous:
		return fmt.Errorf("--listen: %s is not a loopback address, so it needs authentication "+
			"(--token-auth-file, --client-ca-file or --delegate-auth) or --allow-anonymous", address)
	case c.TakesTokens() && c.serving == nil && !c.cfg.AllowPlaintext:
		return fmt.Errorf("--listen: %s is not a loopback address, so tokens would come in the clear: "+
			"give --tls-cert-file and --tls-private-key-file %s", address, unlessEncrypted)
	}
	return nil
}

// IsLoopback reports whether a host's name or address means this machine alone.
func IsLoopback(host string) bool {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.IsLoopback()
	}
	return strings.EqualFold(strings.TrimSuffix(host, "."), "localhost")
}
