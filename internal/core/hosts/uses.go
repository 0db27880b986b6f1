package hosts

import (
	"net"
	"slices"

	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// Uses returns the etcd members that a replica reads through. Where its --etcd-servers are not known,
// or name no member, that is the member on its own host, if there is one.
func Uses(replica tier.Identity, wiring tier.Wiring, members []tier.Identity) (used []tier.Identity) {
	where := func(holds func(tier.Identity) bool) []tier.Identity {
		return slices.DeleteFunc(slices.Clone(members), func(m tier.Identity) bool { return !holds(m) })
	}
	local := where(func(m tier.Identity) bool { return isOnAny(m, remoteHosts(replica)) })
	for _, server := range serversOf(replica, wiring) {
		at := where(func(m tier.Identity) bool { return isAt(m, server) })
		onPort := func(m tier.Identity) bool { return portOf(m.Endpoint) == portOf(server) }
		switch host := hostOf(server); {
		case isLoopback(host) && slices.ContainsFunc(local, onPort):
			at = []tier.Identity{local[slices.IndexFunc(local, onPort)]} // Its loopback is not ours.
		case len(at) == 0 && !isLoopback(host):
			at = where(func(m tier.Identity) bool { return IsOn(m, host) })
		}
		used = append(used, at...)
	}
	if len(used) == 0 {
		return local
	}
	return used
}

func serversOf(replica tier.Identity, wiring tier.Wiring) []string {
	for _, flag := range wiring.EtcdServers {
		if GoesBy(replica, flag.Replica) {
			return flag.URLs
		}
	}
	return nil
}

func portOf(url string) string {
	_, port, _ := net.SplitHostPort(address(url)) // Without one, it is empty.
	return port
}
