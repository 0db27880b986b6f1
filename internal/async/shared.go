package async

import (
	"context"
	"sync"
)

// Shared lets any number of callers share the reads of each key, with one in flight at a time.
// Unlike singleflight, a caller never gets the result of a read that began before its call. Its zero value is ready.
type Shared[K comparable, T any] struct {
	mu     sync.Mutex
	queues map[K]*readQueue[T]
}

type readQueue[T any] struct {
	// Shared.mu guards callers and begun, which counts the reads.
	callers, begun int
	// turn guards the rest, which is of the last read that ended.
	turn   chan struct{}
	number int
	result T
	err    error
}

// Do returns the result of a read that begins after the call: another caller's, or else its own.
func (s *Shared[K, T]) Do(ctx context.Context, key K, read func(context.Context) (T, error)) (none T, _ error) {
	q, before := s.join(key)
	defer s.leave(key, q)
	select {
	case q.turn <- struct{}{}:
		defer func() { <-q.turn }()
	case <-ctx.Done():
		return none, ctx.Err()
	}
	if q.number > before {
		return q.result, q.err
	}
	s.mu.Lock()
	q.begun++
	number := q.begun
	s.mu.Unlock()
	result, err := read(ctx)
	// A read that its caller gave up on says nothing to the others.
	if ctx.Err() == nil {
		q.number, q.result, q.err = number, result, err
	}
	return result, err
}

func (s *Shared[K, T]) join(key K) (q *readQueue[T], begun int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.queues == nil {
		s.queues = map[K]*readQueue[T]{}
	}
	if s.queues[key] == nil {
		s.queues[key] = &readQueue[T]{turn: make(chan struct{}, 1)}
	}
	q = s.queues[key]
	q.callers++
	return q, q.begun
}

func (s *Shared[K, T]) leave(key K, q *readQueue[T]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if q.callers--; q.callers == 0 {
		delete(s.queues, key)
	}
}
