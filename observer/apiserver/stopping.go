package apiserver

import (
	"errors"
	"slices"
	"strings"
	"syscall"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
)

// survivorInDoubt says why no replica is sure to be left, if none is. A given address that has never
// said who it is may lead to any of the others. One that refuses connections is taken for dead.
func (t *Tier) survivorInDoubt(view *replicas.View, stopping []string) *cause.Cause {
	if t.replicas.Seed != nil || len(stopping) == 0 {
		return nil // A listed address that has never answered is taken for a replica of its own.
	}
	var nameless []string
	left := map[string]bool{}
	for _, r := range view.Replicas {
		stops := slices.ContainsFunc(stopping, func(name string) bool { return goesBy(r, name) })
		if r.ID != "" {
			stays, seen := left[r.ID]
			left[r.ID] = !stops && (stays || !seen)
		} else if stops && !errors.Is(r.Fault, syscall.ECONNREFUSED) {
			nameless = append(nameless, r.Name())
		}
	}
	survivors := 0
	for _, stays := range left {
		if stays {
			survivors++
		}
	}
	if survivors == 0 || survivors > len(nameless) {
		return nil
	}
	return cause.MayBeSurvivor(strings.Join(nameless, ", "))
}

// goesBy reports whether name is the replica's address, or the one that it advertises.
func goesBy(r replicas.Replica, name string) bool {
	if name == r.Name() {
		return true
	}
	if _, rest, ok := strings.Cut(name, "://"); ok {
		name = rest // The count takes any scheme, so this must too.
	}
	u, err := parseReplica(name)
	return err == nil && (strings.EqualFold(u.Host, r.URL.Host) || strings.EqualFold(u.Host, r.ID))
}
