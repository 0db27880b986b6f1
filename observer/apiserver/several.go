package apiserver

import (
	"context"
	"slices"
	"sync"

	"github.com/rvobserver/rvobserver/internal/cause"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/feed"
)

// allOrAny is one replica in a question about several resources.
// A write may be in any one of them, but in every version of that one; reached and latest need them all.
type allOrAny []*member

func needsEvery(c observer.Claim) bool { return c.Latest || c.Expect == observer.ExpectReached }

func (parts allOrAny) Describe() observer.Identity { return parts[0].identity }

func (parts allOrAny) Recall(c observer.Claim) (observer.Evidence, bool) {
	each := make([]observer.Evidence, len(parts))
	for i, part := range parts {
		// What a part's watch showed instead of the write is no answer yet, but it can contradict another replica.
		if e, ok := part.Recall(c); ok || e.State == observer.StateMismatch {
			each[i] = e
		}
	}
	e := parts.combine(c, each)
	return e, e.State == observer.StateObserved
}

func (parts allOrAny) Observe(ctx context.Context, c observer.Claim, report func(observer.Evidence)) {
	var mu sync.Mutex
	each := make([]observer.Evidence, len(parts))
	var running sync.WaitGroup
	for i, part := range parts {
		running.Go(func() {
			part.Observe(ctx, c, func(e observer.Evidence) {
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
func (parts allOrAny) combine(c observer.Claim, each []observer.Evidence) observer.Evidence {
	e := parts.decisive(c, each)
	e.Conditions = observer.Conditions{}
	e.Recheck = func(observer.Evidence) observer.Evidence {
		now := make([]observer.Evidence, len(each))
		for i := range each {
			now[i] = each[i].Check()
		}
		return parts.decisive(c, now)
	}
	return e
}

// otherVersionLacks reports whether the cache of another served version of the i-th resource has not shown the write.
func (parts allOrAny) otherVersionLacks(i int, each []observer.Evidence) bool {
	for j, other := range parts {
		if a, b := parts[i].resource, other.resource; a.Group == b.Group && a.Plural == b.Plural && each[j].State != observer.StateObserved {
			return true
		}
	}
	return false
}

func (parts allOrAny) decisive(c observer.Claim, each []observer.Evidence) observer.Evidence {
	order := []observer.State{
		observer.StateDiverged, observer.StateObserved, observer.StateUnreachable, observer.StateBehind,
		observer.StatePending, "", observer.StateDenied, observer.StateExpired, observer.StateMismatch,
	}
	needsAll := needsEvery(c)
	if needsAll {
		order = []observer.State{
			observer.StateDiverged, observer.StateDenied, observer.StateMismatch, observer.StateExpired, observer.StateUnready,
			observer.StateUnreachable, observer.StateBehind, observer.StatePending, "", observer.StateObserved,
		}
	}
	first := -1
	for i, e := range each {
		if e.State == observer.StateObserved && !needsAll && parts.otherVersionLacks(i, each) {
			continue
		}
		if first < 0 || slices.Index(order, e.State) < slices.Index(order, each[first].State) {
			first = i
		}
	}
	e := each[first]
	e.Shown, e.ShownPerResource = observer.Digests{}, make([]uint64, len(each))
	for i := range each {
		e.ShownPerResource[i] = each[i].Shown.Revision
	}
	var alike []string
	for i := range each {
		if e.State != observer.StateObserved && each[i].State == e.State && each[i].Cause.ReasonOr("") == e.Cause.ReasonOr("") {
			alike = append(alike, parts[i].label)
		}
	}
	switch label := cause.FirstFew(alike); {
	case e.State == observer.StateBehind && e.Cause == nil:
		e.Cause = cause.BehindIn(label)
	case e.Cause != nil && (e.State == observer.StateBehind || e.State == observer.StateDiverged):
		e.Cause = e.Cause.Within("in %s, %s", label)
	case e.State == observer.StateMismatch:
		e.Cause = cause.NoneChanged(c.Version)
		// The resource that the version did change has more to say than the others.
		if i := slices.IndexFunc(each, func(e observer.Evidence) bool { return e.Shown.Revision > feed.NotWritten }); i >= 0 {
			e.Cause = each[i].Cause
		}
	}
	return e
}
