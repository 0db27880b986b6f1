package async

import (
	"context"
	"time"
)

// Pacer gives turns to those who poll one server, so that their rate does not grow with their number.
type Pacer struct {
	every       time.Duration
	turn, extra chan struct{}
}

// NewPacer returns a Pacer that gives one turn in that time.
func NewPacer(every time.Duration) *Pacer {
	return &Pacer{every: every, turn: make(chan struct{}, 1), extra: make(chan struct{}, 1)}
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
	case <-p.extra:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// Passed says that a caller's wait is over. The next gets a turn at once, since what it waits for has often come too.
func (p *Pacer) Passed() { Signal(p.extra) }
