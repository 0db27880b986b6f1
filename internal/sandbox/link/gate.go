package link

import (
	"context"
	"sync"
)

// A Gate makes callers wait while it is shut. The zero Gate is open.
type Gate struct {
	mu     sync.Mutex
	opened chan struct{} // nil while open
}

// Shut makes Wait block until Open.
func (g *Gate) Shut() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.opened == nil {
		g.opened = make(chan struct{})
	}
}

// Open lets every waiter through.
func (g *Gate) Open() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.opened != nil {
		close(g.opened)
		g.opened = nil
	}
}

// IsShut reports whether Wait would block.
func (g *Gate) IsShut() bool { return g.current() != nil }

// Wait returns nil once the gate is open, or the context's error.
func (g *Gate) Wait(ctx context.Context) error {
	for opened := g.current(); opened != nil; opened = g.current() {
		select {
		case <-opened:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (g *Gate) current() chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.opened
}
