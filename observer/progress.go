package observer

import (
	"context"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
)

// progress is the furthest that the comparison of one tier has got.
type progress struct {
	began time.Time

	mu       sync.Mutex
	furthest DiffProgress
}

// follow returns opts with a Progress that moves p, and the deadline of an open-ended comparison.
// One that starts over earns no time until it gets further, so a member that keeps reconnecting cannot hold it for ever.
func (p *progress) follow(ctx context.Context, opts DiffOptions) DiffOptions {
	show := opts.Progress
	opts.Progress = func(now DiffProgress) {
		p.mu.Lock()
		further := now.Done > p.furthest.Done || now.Done == p.furthest.Done && now.Objects > p.furthest.Objects
		if further {
			p.furthest = now
		}
		p.mu.Unlock()
		if further && opts.OpenEnded {
			async.Advance(ctx)
		}
		if show != nil {
			show(now)
		}
	}
	return opts
}

func (p *progress) reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.furthest = DiffProgress{}
}

// percent is below 100, since the total is an estimate and the end is known otherwise.
func (p *progress) percent() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return min(100*p.furthest.Done/max(p.furthest.Total, 1), 99)
}

// cutShort says how far it had got when time ran out, and which timeout would do, with as much again to spare.
func (p *progress) cutShort(name TierName) *cause.Cause {
	done := p.percent()
	if done == 0 {
		return cause.BarelyCompared(name.Members())
	}
	enough := 2 * time.Since(p.began) * 100 / time.Duration(done)
	return cause.PartlyCompared(cause.ComparedSoFar(name.Members(), done), enough.Truncate(time.Second)+time.Second)
}
