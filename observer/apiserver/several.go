package apiserver

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
)

// allOrAny is one replica in a question about several resources.
// A write may be in any one of them, but in every version of that one; reached and latest need them all.
type allOrAny []*member

func needsEvery(c tier.Claim) bool { return c.Latest || c.Expect == tier.ExpectReached }

func (parts allOrAny) Describe() tier.Identity { return parts[0].identity }

func (parts allOrAny) Recall(c tier.Claim) (tier.Evidence, bool) {
	each := make([]tier.Evidence, len(parts))
	for i, part := range parts {
		if e, ok := part.Recall(c); ok {
			each[i] = e
		}
	}
	e := parts.combine(c, each)
	return e, e.State == tier.StateObserved
}

func (parts allOrAny) Observe(ctx context.Context, c tier.Claim, report func(tier.Evidence)) {
	var mu sync.Mutex
	each := make([]tier.Evidence, len(parts))
	var running sync.WaitGroup
	for i, part := range parts {
		running.Go(func() {
			part.Observe(ctx, c, func(e tier.Evidence) {
				mu.Lock()
				defer mu.Unlock()
				each[i] = e
				report(parts.combine(c, slices.Clone(each)))
			})
		})
	}
	running.Wait()
}

// combine returns the finding that decides now. At a verdict it picks again, among those that still hold.
func (parts allOrAny) combine(c tier.Claim, each []tier.Evidence) tier.Evidence {
	e := parts.decisive(c, each)
	e.Conditions = tier.Conditions{}
	e.Recheck = func(tier.Evidence) tier.Evidence {
		now := make([]tier.Evidence, len(each))
		for i := range each {
			now[i] = each[i].Check()
		}
		return parts.decisive(c, now)
	}
	return e
}

// otherVersionLacks reports whether the cache of another served version of the i-th resource has not shown the write.
func (parts allOrAny) otherVersionLacks(i int, each []tier.Evidence) bool {
	for j, other := range parts {
		a, b := parts[i].resource, other.resource
		if a.Group == b.Group && a.Plural == b.Plural && each[j].State != tier.StateObserved {
			return true
		}
	}
	return false
}

// anyOrder puts first the states that decide when a write may be in any one resource.
var anyOrder = []tier.State{
	tier.StateUnready, tier.StateDiverged, tier.StateObserved, tier.StateUnreachable, tier.StateBehind,
	tier.StatePending, "", tier.StateDenied, tier.StateExpired, tier.StateMismatch,
}

func (parts allOrAny) decisive(c tier.Claim, each []tier.Evidence) tier.Evidence {
	outranks := tier.Worse
	if !needsEvery(c) {
		outranks = func(a, b tier.State) bool { return slices.Index(anyOrder, a) < slices.Index(anyOrder, b) }
	}
	first := -1
	for i, e := range each {
		if e.State == tier.StateObserved && !needsEvery(c) && parts.otherVersionLacks(i, each) {
			continue
		}
		if first < 0 || outranks(e.State, each[first].State) {
			first = i
		}
	}
	e := each[first]
	e.Shown, e.ShownPerResource = tier.Digests{}, make([]uint64, len(each))
	for i := range each {
		e.ShownPerResource[i] = cmp.Or(each[i].Shown.Revision, parts[i].shownByWatch(c))
	}
	var alike []string
	for i := range each {
		sameReason := each[i].Cause.ReasonOr("") == e.Cause.ReasonOr("")
		if e.State != tier.StateObserved && each[i].State == e.State && sameReason {
			alike = append(alike, parts[i].label)
		}
	}
	switch label := cause.FirstFew(alike); {
	case e.State == tier.StateBehind && e.Cause == nil:
		e.Cause = cause.BehindIn(label)
	case e.Cause != nil && (e.State == tier.StateBehind || e.State == tier.StateDiverged):
		e.Cause = e.Cause.Within("in %s, %s", label)
	case e.State == tier.StateMismatch:
		e.Cause = cause.NoneChanged(c.Version)
		// The resource that the version did change has more to say than the others.
		changed := func(e tier.Evidence) bool { return e.Shown.Revision > feed.NotWritten }
		if i := slices.IndexFunc(each, changed); i >= 0 {
			e.Cause = each[i].Cause
		}
	}
	return e
}
