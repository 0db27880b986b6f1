package apiserver

import (
	"cmp"
	"slices"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/catalog"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/watches"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

// Tried reports whether every replica has been tried once, for each configured resource.
func (t *Tier) Tried() bool {
	return !slices.ContainsFunc(t.statuses(t.snapshot(false)), func(s tier.FeedStatus) bool { return !s.Tried })
}

// WatchDefault has Feeds cover a resource that every cluster keeps writing, and returns the claim that
// it is current. It is for a tier without Config.Resources.
func (t *Tier) WatchDefault() tier.Claim {
	if t.pool != nil {
		t.pool.KeepDefault()
	}
	return tier.Claim{Latest: true, Resource: watches.Default.String(), Namespace: watches.Default.Namespace}
}

// Feeds gives the state of each replica for each resource and namespace that is watched.
// While there is none, it has one entry for each replica, with no resource.
func (t *Tier) Feeds() []tier.FeedStatus { return t.statuses(t.snapshot(true)) }

func (t *Tier) snapshot(all bool) watches.Snapshot {
	if t.pool == nil {
		return watches.Snapshot{View: t.replicas.View(), Configured: t.catalog.Configured()}
	}
	return t.pool.Snapshot(all)
}

// labels names what the replicas are measured on where there are no watches. Every resource is asked about as one.
func (t *Tier) labels(pool watches.Snapshot) (labels []string) {
	for _, c := range pool.Configured {
		for _, r := range c.Resources {
			if t.pool == nil && catalog.IsEvery(c.Spelling) {
				labels = append(labels, resource.Every)
				break
			} else if t.pool == nil {
				labels = append(labels, t.catalog.Label(r))
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(labels)))
}

func (t *Tier) statuses(pool watches.Snapshot) (all []tier.FeedStatus) {
	labels := t.labels(pool)
	for _, a := range unasked(pool.View, true) {
		for _, label := range labels {
			all = append(all, statusWithoutFeed(a.Identity, label, a.Why))
		}
		for _, row := range pool.Watches {
			if len(row) > 0 {
				st := statusWithoutFeed(a.Identity, row[0].Watch.Label, a.Why)
				st.Namespace = row[0].Watch.Namespace
				all = append(all, st)
			}
		}
		if len(labels)+len(pool.Watches) == 0 || len(pool.View.Replicas) == 0 {
			all = append(all, statusWithoutFeed(a.Identity, "", a.Why))
		}
	}
	for _, row := range pool.Watches {
		for i, rw := range row {
			all = append(all, watchStatus(rw, pool.View.Replicas[i]))
		}
	}
	for _, r := range pool.View.Replicas {
		for _, c := range pool.Configured {
			var why tier.Evidence
			if c.Err != nil {
				why = tier.Evidence{State: tier.StateBehind, Cause: cause.Unresolved(c.Err.Error())}
			}
			if c.Err != nil || len(c.Resources) == 0 {
				all = append(all, statusWithoutFeed(r.Identity(), c.Spelling, why))
			}
		}
		if len(pool.Watches)+len(pool.Configured) == 0 {
			all = append(all, heartbeatStatus(r, ""))
		} else if t.pool == nil {
			for _, label := range labels {
				all = append(all, heartbeatStatus(r, label))
			}
		}
	}
	return all
}

func watchStatus(rw *watches.ReplicaWatch, r replicas.Replica) tier.FeedStatus {
	st := rw.Feed.Status()
	st.Member = r.Identity()
	if rw.Watch.Scope == watches.Default && st.Cause.ReasonOr("") == string(cause.Forbidden) {
		const right = "list and watch on %s in namespace %s, or give serve a --resource that it may read"
		st.Cause = cause.Grant(cause.New(right, watches.Default.String(), watches.Default.Namespace))
	}
	if s := rw.Feed.Session(); s != nil && st.Up {
		if e := s.Source.Bind(tier.Evidence{}).Check(); e.State == tier.StateDiverged {
			st.Up, st.State, st.Cause = false, e.State, e.Cause
		} else if why := rw.Lost(""); why != nil {
			st.State, st.Cause = tier.StateDiverged, why
		}
	}
	return st
}

func heartbeatStatus(r replicas.Replica, label string) tier.FeedStatus {
	if r.Fault != nil {
		return statusWithoutFeed(r.Identity(), label, wire.Explain(r.Fault).Evidence())
	}
	st := statusWithoutFeed(r.Identity(), label, tier.Evidence{})
	if r.Tried {
		st.Up, st.Tried, st.State, st.LastHeard = true, true, "", r.LastHeard
	}
	return st
}

func statusWithoutFeed(who tier.Identity, resource string, why tier.Evidence) tier.FeedStatus {
	state := cmp.Or(why.State, tier.StatePending)
	return tier.FeedStatus{
		FeedID: tier.FeedID{Tier: tier.APIServer, Resource: resource, Endpoint: who.Endpoint, Instance: who.Instance},
		Member: who, Tried: state != tier.StatePending, State: state, Cause: why.Cause,
	}
}
