// Package hosts says which members a name stands for, and which etcd members a replica depends on.
// It goes by the names that the cluster gives, and looks none up.
package hosts

import (
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// Member is a server of either tier.
type Member struct {
	Tier tier.Name
	tier.Identity
}

// Named returns the members that any of the names stands for, in their order.
func Named(all []Member, names ...string) (named []Member) {
	for _, m := range all {
		if slices.ContainsFunc(names, func(name string) bool { return standsFor(all, name, m) }) {
			named = append(named, m)
		}
	}
	return named
}

// standsFor also follows a host's name across the tiers, since often only one of them knows the host by it.
func standsFor(all []Member, name string, m Member) bool {
	return GoesBy(m.Identity, name) || slices.ContainsFunc(all, func(known Member) bool {
		return known.Tier != m.Tier && IsOn(known.Identity, name) && isOnAny(m.Identity, ownHosts(all, known))
	})
}

// ownHosts leaves out those that others of its tier have too, such as a balancer's.
func ownHosts(all []Member, m Member) []string {
	return slices.DeleteFunc(remoteHosts(m.Identity), func(host string) bool {
		return slices.ContainsFunc(all, func(other Member) bool {
			return other.Tier == m.Tier && other.Name != m.Name && IsOn(other.Identity, host)
		})
	})
}

// GoesBy reports whether name is the member's name, hex id, URL or host:port, or its host's name or address.
func GoesBy(id tier.Identity, name string) bool {
	name = strings.TrimSpace(name)
	isID := id.ID != "" && strings.EqualFold(strings.TrimLeft(strings.TrimPrefix(name, "0x"), "0"), id.ID)
	return name != "" && (name == id.Name || isID || isAt(id, name) || IsOn(id, name))
}

func isAt(id tier.Identity, url string) bool {
	same := func(own string) bool { return own != "" && strings.EqualFold(address(own), address(url)) }
	return same(id.Endpoint) || slices.ContainsFunc(id.Aliases, same)
}

// IsOn reports whether host, which has no scheme or port, is a name or address of the member's host.
func IsOn(id tier.Identity, host string) bool {
	host = strings.Trim(strings.TrimSpace(host), "[]")
	return host != "" && slices.ContainsFunc(hostsOf(id), func(own string) bool { return sameHost(own, host) })
}

func isOnAny(id tier.Identity, hosts []string) bool {
	return slices.ContainsFunc(hosts, func(host string) bool { return IsOn(id, host) })
}

// sameHost takes cp1 for cp1.example.com, but not cp1.example.org.
func sameHost(a, b string) bool {
	ipA, errA := netip.ParseAddr(a)
	ipB, errB := netip.ParseAddr(b)
	if errA == nil || errB == nil {
		return ipA == ipB
	}
	a, b = strings.ToLower(strings.TrimSuffix(a, ".")), strings.ToLower(strings.TrimSuffix(b, "."))
	shortA, _, _ := strings.Cut(a, ".")
	shortB, _, _ := strings.Cut(b, ".")
	return a == b || !strings.ContainsAny(a+b, ":/") && (shortA == b || a == shortB)
}

func hostsOf(id tier.Identity) (hosts []string) {
	for _, name := range append([]string{id.Name, id.Endpoint}, id.Aliases...) {
		if name != "" {
			hosts = append(hosts, hostOf(name))
		}
	}
	return hosts
}

// remoteHosts leaves out loopback, which every host has.
func remoteHosts(id tier.Identity) []string { return slices.DeleteFunc(hostsOf(id), isLoopback) }

func hostOf(url string) string {
	hostPort, _, _ := strings.Cut(address(url), "@") // A replica's name may end in its start time.
	if host, _, err := net.SplitHostPort(hostPort); err == nil {
		return host
	}
	return hostPort
}

func address(url string) string {
	if _, rest, ok := strings.Cut(url, "://"); ok {
		url = rest
	}
	return strings.TrimSuffix(url, "/")
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }
