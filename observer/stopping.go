package observer

import (
	"slices"
	"strings"

	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// goesBy reports whether name is the member's name, hex id, URL or host:port.
func goesBy(id Identity, name string) bool {
	name = strings.TrimSpace(name)
	if name == "" {
		return false
	}
	if name == id.Name || id.ID != "" && strings.EqualFold(strings.TrimLeft(strings.TrimPrefix(name, "0x"), "0"), id.ID) {
		return true
	}
	same := func(url string) bool { return url != "" && strings.EqualFold(address(url), address(name)) }
	return same(id.Endpoint) || slices.ContainsFunc(id.Aliases, same)
}

func address(url string) string {
	if _, rest, ok := strings.Cut(url, "://"); ok {
		url = rest
	}
	return strings.TrimSuffix(url, "/")
}

// checkStopping refuses a question whose stopping members cannot be accounted for.
// A name can be called unknown only once every tier knows its membership.
func checkStopping(stopping []string, states []tierState) error {
	if len(stopping) == 0 {
		return nil
	}
	var known []Identity
	for _, b := range states {
		if b.roster.Unknown != nil {
			return nil
		}
		for i := range b.members {
			known = append(known, b.members[i].Identity)
		}
	}
	for _, name := range stopping {
		if slices.ContainsFunc(known, func(id Identity) bool { return goesBy(id, name) }) {
			continue
		}
		labels := make([]string, len(known))
		for i, id := range known {
			labels[i] = label(id)
		}
		return tier.Invalidf("stopping", "%.80q is not a member: give the name, hex id, URL or host:port of one of %s",
			name, strings.Join(labels, ", "))
	}
	return nil
}
