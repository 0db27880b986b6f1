package apiserver

import (
	"errors"
	"slices"
	"strings"
	"syscall"
)

// survivorInDoubt says why no replica is sure to be left, if none is. A given address that has never
// said who it is may lead to any of the others. One that refuses connections is taken for dead. It needs t.mu.
func (t *Tier) survivorInDoubt(stopping []string) string {
	if t.seed != nil || len(stopping) == 0 {
		return "" // The EndpointSlice has one address for each replica.
	}
	var nameless []string
	left := map[string]bool{}
	for _, r := range t.replicas {
		stops := slices.ContainsFunc(stopping, r.goesBy)
		if r.id != "" {
			stays, seen := left[r.id]
			left[r.id] = !stops && (stays || !seen)
		} else if stops && !errors.Is(r.fault, syscall.ECONNREFUSED) {
			nameless = append(nameless, r.name())
		}
	}
	survivors := 0
	for _, stays := range left {
		if stays {
			survivors++
		}
	}
	if survivors == 0 || survivors > len(nameless) {
		return ""
	}
	return strings.Join(nameless, ", ") + " has not said who it is, and may be another address of a replica that must stay: " +
		"if it is not, ask for latest with only the others in --apiservers"
}

// goesBy reports whether name is the replica's address, or the one that it advertises. It needs t.mu.
func (r *replica) goesBy(name string) bool {
	if _, rest, ok := strings.Cut(name, "://"); ok {
		name = rest // The count takes any scheme, so this must too.
	}
	u, err := parseReplica(name)
	return err == nil && (strings.EqualFold(u.Host, r.name()) || strings.EqualFold(u.Host, r.id))
}
