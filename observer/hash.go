package observer

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// cacheComparison is the part of Question.Hash that falls to the replicas. It runs beside the members' own evidence.
type cacheComparison struct {
	// result is that of the last that has ended.
	result atomic.Pointer[tier.Comparison]
}

// compareCaches starts the comparison, if the question asks for one.
func (c *collector) compareCaches(ctx context.Context) {
	if !c.q.Hash || indexOf(c.tiers, APIServer) < 0 {
		return
	}
	c.caches = new(cacheComparison)
	c.running.Go(func() {
		for {
			start := time.Now()
			result := c.replicas.CompareCaches(ctx, c.q.Claim, DiffOptions{Timeout: c.q.Timeout, Limit: 1})
			if ctx.Err() != nil {
				return
			}
			c.caches.result.Store(&result)
			async.Signal(c.wake)
			if len(result.Scopes) > 0 && !slices.ContainsFunc(result.Scopes, func(s DiffScope) bool { return verdictOf(s) != VerdictEqual }) {
				return
			}
			// A replica that was down or behind may return. The rest keeps the lists from adding to the trouble.
			if !async.Pause(ctx, max(time.Since(start), time.Second)) {
				return
			}
		}
	})
}

// apply keeps a replica's yes only if all of its caches were found equal. A nil comparison changes nothing.
func (c *cacheComparison) apply(b *tierState) {
	if c == nil || b.tier != APIServer {
		return
	}
	var all DiffScope
	if result := c.result.Load(); result != nil {
		b.roster.Warnings = slices.Concat(b.roster.Warnings, result.Warnings)
		b.roster.Narrowed = slices.Concat(b.roster.Narrowed, result.Narrowed)
		for _, s := range result.Scopes {
			absorb(&all, s)
		}
	}
	for i := range b.members {
		n := &b.members[i]
		j := slices.IndexFunc(all.Members, func(m MemberReport) bool { return m.Endpoint == n.Endpoint && m.Instance == n.Instance })
		switch {
		case n.Evidence.State != StateObserved:
		case j < 0 || all.Members[j].State == StatePending:
			n.Evidence.Mark(StatePending, cause.StillQueued)
		case all.Members[j].Reason == string(cause.CacheDiffers):
			n.Evidence.Mark(StateDiverged, all.Members[j].Cause.Within("%s (rvobserver diff names the objects)"))
		case all.Members[j].State != StateEqual:
			n.Evidence.Mark(all.Members[j].State, all.Members[j].Cause)
		}
	}
}
