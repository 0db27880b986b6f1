package observer

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rvobserver/rvobserver/internal/async"
	"github.com/rvobserver/rvobserver/internal/cause"
)

// cacheComparison is the part of Question.Hash that falls to the replicas. It runs beside the members' own evidence.
type cacheComparison struct {
	// result is that of the last that has ended.
	result atomic.Pointer[DiffReport]
}

// compareCaches starts the comparison, if the question asks for one.
func (f *fanout) compareCaches(ctx context.Context) {
	i := indexOf(f.tiers, APIServer)
	if !f.q.Hash || i < 0 {
		return
	}
	tier, ok := f.tiers[i].(interface {
		CompareCaches(context.Context, Question) DiffReport
	})
	if !ok {
		return
	}
	f.caches = new(cacheComparison)
	f.running.Go(func() {
		for {
			start := time.Now()
			result := tier.CompareCaches(ctx, f.q)
			if ctx.Err() != nil {
				return
			}
			f.caches.result.Store(&result)
			async.Signal(f.wake)
			if len(result.Scopes) > 0 && !slices.ContainsFunc(result.Scopes, func(s DiffScope) bool { return s.verdict() != VerdictEqual }) {
				return
			}
			// A replica that was down or behind may return. The rest keeps the lists from adding to the trouble.
			select {
			case <-time.After(max(time.Since(start), time.Second)):
			case <-ctx.Done():
			}
		}
	})
}

// apply keeps a replica's yes only if all of its caches were found equal. A nil comparison changes nothing.
func (c *cacheComparison) apply(b *ballot) {
	if c == nil || b.tier != APIServer {
		return
	}
	var all DiffScope
	if result := c.result.Load(); result != nil {
		b.roster.Warnings = union(slices.Clip(b.roster.Warnings), result.Warnings...)
		b.roster.Narrowed = slices.Concat(b.roster.Narrowed, result.Narrowed)
		for _, s := range result.Scopes {
			all.absorb(s)
		}
	}
	for i := range b.entries {
		n := &b.entries[i]
		j := slices.IndexFunc(all.Members, func(m MemberReport) bool { return m.Endpoint == n.Endpoint && m.Instance == n.Instance })
		switch {
		case n.Evidence.State != StateObserved:
		case j < 0 || all.Members[j].State == StatePending:
			n.Evidence.mark(StatePending, cause.StillQueued)
		case all.Members[j].Reason == string(cause.CacheDiffers):
			n.Evidence.mark(StateDiverged, all.Members[j].Cause.Within("%s (rvobserver diff names the objects)"))
		case all.Members[j].State != StateEqual:
			n.Evidence.mark(all.Members[j].State, all.Members[j].Cause)
		}
	}
}
