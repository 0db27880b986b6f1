package proof

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/versioner"
)

// Polled is the Cursor of a cache that has no watch. It asks only while somebody waits for a version.
type Polled struct {
	*Cache
	// heartbeat says when the replica last answered anybody.
	heartbeat func() time.Time

	ctx              context.Context
	end              context.CancelCauseFunc
	running          sync.WaitGroup
	latest           async.Shared[struct{}, versioner.Version]
	position, wanted tier.Target
	lastHeard        atomic.Pointer[time.Time]
}

// Poll follows a cache until Stop, or until its connection ends.
func Poll(c *Cache, heartbeat func() time.Time) *Polled {
	p := &Polled{Cache: c, heartbeat: heartbeat}
	p.ctx, p.end = context.WithCancelCause(context.Background())
	p.lastHeard.Store(new(time.Now()))
	p.running.Go(func() {
		defer c.EndWithLink(p)()
		p.End(p.keepProbing())
	})
	return p
}

// Stop returns once its requests have ended, and closes the cache.
func (p *Polled) Stop() {
	p.End(cause.Unwatched)
	p.running.Wait()
	p.Close()
}

// keepProbing keeps one probe blocked on the cache for as long as it is short of a version that was wanted.
func (p *Polled) keepProbing() error {
	for p.wanted.AwaitAbove(p.ctx, p.Position()) == nil {
		position, err := p.probe()
		if err != nil {
			return err
		}
		p.Saw(position)
	}
	return nil
}

// probe waits for any progress, since that may be enough for one of those who wait.
func (p *Polled) probe() (versioner.Version, error) {
	if position := p.Position(); position != 0 {
		return p.Probe(p.ctx, position+1)
	}
	// Most caches are there at once. Only one that is not is worth a request for where it stands.
	var reading sync.WaitGroup
	defer reading.Wait()
	answered, cancel := context.WithCancel(p.ctx)
	defer cancel()
	reading.Go(func() {
		if async.Pause(answered, overloadPause) {
			position, _ := p.Probe(p.ctx, 0) // The other probe reports a failure.
			p.Saw(position)
		}
	})
	return p.Probe(p.ctx, p.wanted.Version())
}

// KeepAuditing audits the cache from now until Stop.
func (p *Polled) KeepAuditing() {
	p.running.Go(func() {
		for due := time.Now(); async.Pause(p.ctx, time.Until(due)); {
			due = time.Now().Add(AuditEvery)
			if err := p.Confirm(p.ctx, p); wire.IsBroken(err) {
				p.End(err)
			}
		}
	})
}

// Position is part of Cursor. It is zero before the first read.
func (p *Polled) Position() versioner.Version { return p.position.Version() }

// Saw is part of Cursor.
func (p *Polled) Saw(v versioner.Version) {
	p.lastHeard.Store(new(time.Now()))
	p.position.Raise(v)
}

// AwaitPosition is part of Cursor.
func (p *Polled) AwaitPosition(ctx context.Context, v versioner.Version) error {
	if p.Position() >= v {
		return nil
	}
	p.wanted.Raise(v)
	return p.position.AwaitAbove(ctx, v-1)
}

// Latest is part of Cursor.
func (p *Polled) Latest(ctx context.Context) (versioner.Version, error) {
	return p.latest.Do(ctx, p.ctx, struct{}{}, func(ctx context.Context) (versioner.Version, error) {
		return p.Link.Latest(ctx, p.Scope)
	})
}

// Context is part of Cursor.
func (p *Polled) Context() context.Context { return p.ctx }

// End is part of Cursor.
func (p *Polled) End(err error) { p.end(err) }

// Heard is part of tier.Session.
func (p *Polled) Heard() (versioner.Version, time.Time, *cause.Cause) {
	if err := context.Cause(p.ctx); err != nil {
		return 0, time.Time{}, wire.Explain(err).Cause
	}
	last := *p.lastHeard.Load()
	if beat := p.heartbeat(); beat.After(last) {
		last = beat
	}
	return p.Position(), last, nil
}
