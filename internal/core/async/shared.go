package async

import (
	"context"
	"sync"
	"time"
)

// sharedTimeout keeps one stuck read from holding up all the callers after it.
const sharedTimeout = 10 * time.Second

// Shared lets any number of callers share the reads of each key, with one in flight at a time.
// Unlike singleflight, a caller never gets the result of a read that began before its call. Its zero value is ready.
type Shared[K comparable, T any] struct {
	mu sync.Mutex
	// next has a key while it is being read. The value is nil until somebody waits for another read.
	next map[K]*flight[T]
}

type flight[T any] struct {
	life context.Context
	read func(context.Context) (T, error)
	// done is closed once the rest is set.
	done   chan struct{}
	result T
	err    error
}

// Do returns the result of the next read. That ends with life, and not with ctx, since others may wait for it.
func (s *Shared[K, T]) Do(ctx, life context.Context, key K, read func(context.Context) (T, error)) (none T, _ error) {
	s.mu.Lock()
	f, reading := s.next[key]
	if f == nil {
		f = &flight[T]{life: life, read: read, done: make(chan struct{})}
		if s.next == nil {
			s.next = map[K]*flight[T]{}
		}
		s.next[key] = f
	}
	if !reading {
		go s.keepReading(key)
	}
	s.mu.Unlock()
	select {
	case <-f.done:
		return f.result, f.err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

func (s *Shared[K, T]) keepReading(key K) {
	for f := s.take(key); f != nil; f = s.take(key) {
		ctx, cancel := context.WithTimeout(f.life, sharedTimeout)
		f.result, f.err = f.read(ctx)
		cancel()
		close(f.done)
	}
}

func (s *Shared[K, T]) take(key K) *flight[T] {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.next[key]
	if s.next[key] = nil; f == nil {
		delete(s.next, key)
	}
	return f
}
