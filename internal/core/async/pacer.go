package async

import (
	"context"
	"time"
)

// Pacer gives turns to those who poll one server, so that their rate does not grow with their number.
// A rate.Limiter would fix each turn in advance, so that 500 waiters would take 500 turns to see one change.
type Pacer struct {
	every        time.Duration
	turn, passed chan struct{}
}

// NewPacer returns a Pacer that gives one turn in that time.
func NewPacer(every time.Duration) *Pacer {
	return &Pacer{every: every, turn: make(chan struct{}, 1), passed: make(chan struct{}, 1)}
}

// Wait returns at the caller's turn, or with the error of ctx.
func (p *Pacer) Wait(ctx context.Context) error {
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case <-time.After(p.every):
	case <-p.passed:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// Poll calls done at once, and then at each turn until it returns true or an error, or ctx ends.
// The next caller then gets its turn at once, since what it waits for has often come too.
func (p *Pacer) Poll(ctx context.Context, done func() (bool, error)) error {
	for waited := false; ; waited = true {
		if ok, err := done(); ok || err != nil {
			if ok && waited {
				Signal(p.passed)
			}
			return err
		}
		if err := p.Wait(ctx); err != nil {
			return err
		}
	}
}
