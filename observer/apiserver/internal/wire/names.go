package wire

import (
	"context"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"time"
)

// pickTimeout is how long the address that was picked gets, before the name is dialled as any client does.
const pickTimeout = 2 * time.Second

// dialAnyAddress picks one of a name's addresses at random, since each may lead to other replicas.
// The name is then searched as a balancer is. only is false if it has several.
func dialAnyAddress(ctx context.Context, network, address string) (conn net.Conn, only bool, err error) {
	host, port, _ := net.SplitHostPort(address)
	found, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host) // The dial reports a failure.
	// The addresses of the other family lead to the same hosts.
	preferred := slices.DeleteFunc(slices.Clone(found), func(ip netip.Addr) bool { return ip.Unmap().Is4() != found[0].Unmap().Is4() })
	if len(preferred) > 1 {
		picked := net.JoinHostPort(preferred[rand.N(len(preferred))].Unmap().String(), port)
		if conn, err = (&net.Dialer{Timeout: pickTimeout}).DialContext(ctx, network, picked); err == nil {
			return conn, false, nil
		}
	}
	conn, err = new(net.Dialer).DialContext(ctx, network, address)
	return conn, len(preferred) <= 1, err
}
