package apiserver

import (
	"context"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/versioner"
)

// censusPatience is how long a replica waits for another's list from etcd before it makes its own.
const censusPatience = 2 * time.Second

// goal is what the replicas of one question share about one resource.
type goal struct {
	mu sync.Mutex
	// highest is the highest version that a consistent read gave. It never goes back.
	highest versioner.Version
	risen   chan struct{}
	// reference is a consistent census that began after the question; counting is open while one is made.
	reference census
	counting  chan struct{}
}

func (g *goal) target() versioner.Version {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.highest
}

func (g *goal) raise(v versioner.Version) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if v > g.highest {
		if g.highest = v; g.risen != nil {
			renew(&g.risen)
		}
	}
}

// awaitAbove returns once the target is above v.
func (g *goal) awaitAbove(ctx context.Context, v versioner.Version) error {
	for {
		g.mu.Lock()
		if g.risen == nil {
			g.risen = make(chan struct{})
		}
		highest, risen := g.highest, g.risen
		g.mu.Unlock()
		if highest > v {
			return nil
		}
		select {
		case <-risen:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// census returns a consistent census, one of at least v if there is such. Usually one replica makes it for all.
func (g *goal) census(ctx context.Context, v versioner.Version, count func(context.Context) (census, error)) (census, error) {
	g.mu.Lock()
	others := g.counting
	if others == nil {
		g.counting = make(chan struct{})
		defer close(g.counting)
	}
	g.mu.Unlock()
	if others != nil {
		select {
		case <-others:
		case <-time.After(censusPatience):
		case <-ctx.Done():
		}
	}

	g.mu.Lock()
	reference := g.reference
	g.mu.Unlock()
	if reference.version >= v {
		return reference, nil
	}
	reference, err := count(ctx)
	g.mu.Lock()
	defer g.mu.Unlock()
	if err == nil && reference.version > g.reference.version {
		g.reference = reference
	}
	return reference, err
}
