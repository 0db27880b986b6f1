package main

import (
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/test/campaign/judge"
)

// A recorder is the one clock and the history of a round.
type recorder struct {
	began time.Time

	mu      sync.Mutex
	history judge.History
}

func newRecorder(r round) *recorder {
	return &recorder{began: time.Now(), history: judge.History{Seed: r.seed, Resources: resourceNames(), Sampled: r.route == namespaced}}
}

func (r *recorder) now() time.Duration { return time.Since(r.began) }

func (r *recorder) since(start time.Duration) judge.Span {
	return judge.Span{Start: start, End: r.now()}
}

// note appends to a list of r.history.
func note[T any](r *recorder, list *[]T, entries ...T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*list = append(*list, entries...)
}
