package feed

import (
	"context"
	"sync"
	"time"
)

// sharedTimeout keeps one stuck read from holding up all the callers after it.
const sharedTimeout = 10 * time.Second

// Shared lets any number of callers share a read, with one in flight at a time.
// Unlike singleflight, a caller never gets the result of a read that began before its call.
type Shared[T any] struct {
	read func(context.Context) (T, error)
	// wake has room for one signal: next has a caller.
	wake    chan struct{}
	stopped chan struct{}

	mu   sync.Mutex
	next *flight[T]
}

type flight[T any] struct {
	done   chan struct{}
	result T
	err    error
}

// NewShared returns a Shared that works while Run does.
func NewShared[T any](read func(context.Context) (T, error)) *Shared[T] {
	return &Shared[T]{read: read, wake: make(chan struct{}, 1), stopped: make(chan struct{})}
}

// Run makes the reads until ctx ends. Call it once.
func (s *Shared[T]) Run(ctx context.Context) {
	defer close(s.stopped)
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
		}
		s.mu.Lock()
		f := s.next
		s.next = nil
		s.mu.Unlock()

		readCtx, cancel := context.WithTimeout(ctx, sharedTimeout)
		f.result, f.err = s.read(readCtx)
		cancel()
		close(f.done)
	}
}

// Do returns the result of the next read.
func (s *Shared[T]) Do(ctx context.Context) (result T, err error) {
	s.mu.Lock()
	if s.next == nil {
		s.next = &flight[T]{done: make(chan struct{})}
		s.wake <- struct{}{}
	}
	f := s.next
	s.mu.Unlock()
	select {
	case <-f.done:
		return f.result, f.err
	case <-ctx.Done():
		return result, ctx.Err()
	case <-s.stopped:
		return result, context.Canceled
	}
}
