package wire

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/rvobserver/rvobserver/internal/core/cause"
)

const spellings = "host:port, http://host:port, https://host:port or unix://path"

// Endpoint is where to dial. Equal endpoints share one connection.
type Endpoint struct {
	network, address string
	secure           bool
	// name is set on each address of a name that has several.
	name string
}

// Same reports whether both are dialled alike, by whatever name.
func (e Endpoint) Same(other Endpoint) bool {
	e.name = other.name
	return e == other
}

// OneOf returns the name that the endpoint is one of several addresses of, if it is.
func (e Endpoint) OneOf() string { return e.name }

// HasName reports whether the endpoint must be resolved.
func (e Endpoint) HasName() bool {
	_, err := netip.ParseAddr(e.host())
	return err != nil && !e.local()
}

// Resolve returns an endpoint for each address of the name, or else e itself.
// Only the preferred family counts, since the addresses of the other lead to the same hosts.
func (e Endpoint) Resolve(ctx context.Context) ([]Endpoint, error) {
	host, port, _ := net.SplitHostPort(e.address)
	found, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return nil, err
	}
	var each []Endpoint
	for _, ip := range found {
		if ip = ip.Unmap(); ip.Is4() == found[0].Unmap().Is4() {
			each = append(each, Endpoint{e.network, net.JoinHostPort(ip.String(), port), e.secure, host})
		}
	}
	slices.SortFunc(each, func(a, b Endpoint) int { return strings.Compare(a.address, b.address) })
	if each = slices.Compact(each); len(each) < 2 {
		return []Endpoint{e}, nil
	}
	return each, nil
}

// ParseEndpoint reads etcdctl's spellings; secure is the default where there is no scheme.
func ParseEndpoint(text string, secure bool) (Endpoint, error) {
	text = strings.TrimSpace(text)
	for _, scheme := range []string{"unixs", "unix"} {
		if path, ok := strings.CutPrefix(text, scheme+":"); ok && strings.Trim(path, "/") != "" {
			return Endpoint{network: "unix", address: strings.TrimPrefix(path, "//"), secure: scheme == "unixs"}, nil
		}
	}
	if strings.Contains(text, "@") {
		return Endpoint{}, cause.UserInEndpoint
	}
	address := text
	scheme, rest, hasScheme := strings.Cut(strings.ToLower(text), "://")
	if hasScheme {
		address, secure = rest, scheme == "https"
		// etcdctl ignores a URL's path and query.
		if end := strings.IndexAny(address, "/?#"); end >= 0 {
			address = address[:end]
		}
	}
	address = strings.TrimSuffix(address, "/")
	host, port, _ := net.SplitHostPort(address)
	n, err := strconv.ParseUint(port, 10, 16)
	if err != nil || n == 0 || strings.ContainsAny(host, "/ \t") || hasScheme && scheme != "http" && scheme != "https" {
		return Endpoint{}, fmt.Errorf("%.80q is not an endpoint: want %s", text, spellings)
	}
	return Endpoint{network: "tcp", address: net.JoinHostPort(cmp.Or(host, "localhost"), port), secure: secure}, nil
}

func (e Endpoint) String() string {
	scheme := "http"
	if e.network == "unix" {
		scheme = "unix"
	}
	if e.secure {
		scheme += "s"
	}
	return scheme + "://" + e.address
}

// Address is the host and port, or the socket's path.
func (e Endpoint) Address() string { return e.address }

// Secure reports whether the endpoint uses TLS.
func (e Endpoint) Secure() bool { return e.secure }

// host is the name that the member's certificate must be for.
func (e Endpoint) host() string {
	if e.name != "" {
		return e.name
	}
	address := e.address[strings.LastIndex(e.address, "/")+1:]
	if host, _, err := net.SplitHostPort(address); err == nil {
		return host
	}
	return address
}

// local reports whether the endpoint means something else on every machine.
func (e Endpoint) local() bool {
	ip, _ := netip.ParseAddr(e.host())
	return e.network == "unix" || e.host() == "localhost" || ip.IsLoopback() || ip.IsUnspecified()
}

// Advertised returns those of a member's client URLs that can be dialled.
func Advertised(urls []string, secure bool) []Endpoint {
	var endpoints []Endpoint
	for _, url := range urls {
		if e, err := ParseEndpoint(url, secure); err == nil {
			endpoints = append(endpoints, e)
		}
	}
	return endpoints
}

// Preferred keeps the endpoints that other machines can reach, and of those the ones that use TLS as the
// given endpoints do, where there are any. The rest are no fallback: a loopback address may be another
// server here, and one without TLS would hide a bad certificate.
func Preferred(endpoints []Endpoint, secure bool) []Endpoint {
	for _, worse := range []func(Endpoint) bool{Endpoint.local, func(e Endpoint) bool { return e.secure != secure }} {
		if better := slices.DeleteFunc(slices.Clone(endpoints), worse); len(better) > 0 {
			endpoints = better
		}
	}
	return endpoints
}
