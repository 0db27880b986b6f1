package compare

import (
	"context"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// gentleRest is how many times as long as a request took a gentle comparison rests after it, within those bounds.
// A write that meets a request may wait for it, so few must meet one.
const gentleRest, shortestRest, longestRest = 59, 50 * time.Millisecond, time.Second

// Pace spaces out the requests to one member. A reply's size is known only afterwards, so the next request pays for it.
type Pace struct {
	rate   int64
	gentle bool

	mu   sync.Mutex
	next time.Time
}

// NewPace returns the pace that the options ask for.
func NewPace(opts tier.DiffOptions) *Pace { return &Pace{rate: opts.Rate, gentle: opts.Gentle} }

// Wait returns once the next request is due, or ctx has ended.
func (p *Pace) Wait(ctx context.Context) {
	p.mu.Lock()
	rest := time.Until(p.next)
	p.mu.Unlock()
	if rest > 0 {
		async.Pause(ctx, rest)
	}
}

// Spent records a request that was sent at start, and the bytes of its reply.
func (p *Pace) Spent(start time.Time, bytes int64) {
	var cost time.Duration
	if p.rate > 0 {
		cost = time.Duration(float64(bytes) / float64(p.rate) * float64(time.Second))
	}
	if took := time.Since(start); p.gentle {
		cost = max(cost, took+min(max(gentleRest*took, shortestRest), longestRest))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.next.Before(start) {
		p.next = start
	}
	p.next = p.next.Add(cost)
}
