package apiserver

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/feed"
)

// Tried reports whether every replica has been tried once, for each configured resource.
func (t *Tier) Tried() bool {
	return !slices.ContainsFunc(t.statuses(t.isStanding), func(s feed.Status) bool { return !s.Tried })
}

// Feeds gives the standing of each replica for each resource that is watched in all
// namespaces. While there is none, it has one entry for each replica, with no resource.
func (t *Tier) Feeds() []feed.Status {
	return t.statuses(func(w *watch) bool {
		// A question that we lack the rights for says nothing about the cluster's health.
		return t.isStanding(w) || w.namespace == "" && w.granted.Load() && !w.forbidden.Load()
	})
}

func (t *Tier) statuses(shown func(*watch) bool) (all []feed.Status) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.replicas) == 0 {
		return []feed.Status{statusWithoutFeed(t.seedIdentity(), "", t.listing)}
	}
	var watches []*watch
	for _, w := range t.watches {
		if shown(w) {
			watches = append(watches, w)
		}
	}
	slices.SortFunc(watches, func(a, b *watch) int { return strings.Compare(a.label, b.label) })
	for _, w := range watches {
		for _, c := range *w.cells.Load() {
			all = append(all, c.status())
		}
	}
	for _, r := range t.replicas {
		for _, s := range t.standing {
			if s.err != nil {
				all = append(all, statusWithoutFeed(r.identity(), s.spelling, observer.Evidence{State: observer.StateBehind, Message: s.err.Error()}))
			} else if s.resolved.Plural == "" {
				all = append(all, statusWithoutFeed(r.identity(), s.spelling, observer.Evidence{}))
			}
		}
		if len(watches)+len(t.standing) == 0 {
			all = append(all, r.status())
		}
	}
	return all
}

func (c *cell) status() feed.Status {
	st := c.feed.Status()
	st.Member = c.replica.identity()
	if s := c.feed.Session(); s != nil && st.Up {
		if why := c.divergence(s.Source); why != "" {
			st.Up, st.State, st.Message = false, observer.StateDiverged, why
		}
	}
	return st
}

func (r *replica) status() feed.Status {
	switch {
	case !r.tried:
		return statusWithoutFeed(r.identity(), "", observer.Evidence{})
	case r.fault != nil:
		return statusWithoutFeed(r.identity(), "", evidenceOf(r.fault))
	}
	st := statusWithoutFeed(r.identity(), "", observer.Evidence{})
	st.Up, st.Tried, st.State, st.LastHeard = true, true, "", r.lastHeard
	return st
}

func statusWithoutFeed(who observer.Identity, resource string, why observer.Evidence) feed.Status {
	return feed.Status{
		ID:     feed.ID{Tier: observer.APIServer, Resource: resource, Endpoint: who.Endpoint},
		Member: who, Tried: why.State != "", State: cmp.Or(why.State, observer.StatePending), Message: why.Message,
	}
}
