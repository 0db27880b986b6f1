package etcd

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// endpoint is where to dial. Equal endpoints share one connection.
type endpoint struct {
	network, address string
	secure           bool
}

// parseEndpoint reads etcdctl's spellings; secure is the default where there is no scheme.
func parseEndpoint(text string, secure bool) (endpoint, error) {
	text = strings.TrimSpace(text)
	for _, scheme := range []string{"unixs", "unix"} {
		if path, ok := strings.CutPrefix(text, scheme+":"); ok && strings.Trim(path, "/") != "" {
			return endpoint{network: "unix", address: strings.TrimPrefix(path, "//"), secure: scheme == "unixs"}, nil
		}
	}
	if strings.Contains(text, "@") {
		return endpoint{}, errors.New("an endpoint cannot hold a user or password: use --user")
	}
	address := text
	scheme, rest, hasScheme := strings.Cut(strings.ToLower(text), "://")
	if hasScheme {
		address, secure = rest, scheme == "https"
	}
	address = strings.TrimSuffix(address, "/")
	host, port, _ := net.SplitHostPort(address)
	n, err := strconv.ParseUint(port, 10, 16)
	if err != nil || n == 0 || strings.ContainsAny(host, "/ \t") || hasScheme && scheme != "http" && scheme != "https" {
		return endpoint{}, fmt.Errorf("%.80q is not an endpoint: want host:port, http://host:port, https://host:port or unix://path", text)
	}
	return endpoint{network: "tcp", address: net.JoinHostPort(cmp.Or(host, "localhost"), port), secure: secure}, nil
}

func (e endpoint) String() string {
	scheme := "http"
	if e.network == "unix" {
		scheme = "unix"
	}
	if e.secure {
		scheme += "s"
	}
	return scheme + "://" + e.address
}

// host is the name that the member's certificate must be for.
func (e endpoint) host() string {
	address := e.address[strings.LastIndex(e.address, "/")+1:]
	if host, _, err := net.SplitHostPort(address); err == nil {
		return host
	}
	return address
}

// local reports whether the endpoint means something else on every machine.
func (e endpoint) local() bool {
	ip, _ := netip.ParseAddr(e.host())
	return e.network == "unix" || e.host() == "localhost" || ip.IsLoopback() || ip.IsUnspecified()
}

// advertised returns a member's client URLs, the most promising first: those
// that other machines can reach, then those that use TLS as the given endpoints do.
func advertised(urls []string, secure bool) []endpoint {
	var endpoints []endpoint
	for _, url := range urls {
		if e, err := parseEndpoint(url, secure); err == nil {
			endpoints = append(endpoints, e)
		}
	}
	rank := func(e endpoint) (rank int) {
		if e.local() {
			rank += 2
		}
		if e.secure != secure {
			rank++
		}
		return rank
	}
	slices.SortStableFunc(endpoints, func(a, b endpoint) int { return rank(a) - rank(b) })
	return endpoints
}
