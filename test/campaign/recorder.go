package main

import (
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/test/campaign/judge"
)

// A sleep of stallTick that overruns by more than stallAfter is a stall.
const stallTick, stallAfter = 10 * time.Millisecond, 20 * time.Millisecond

// A recorder is the one clock and the history of a round.
type recorder struct {
	began   time.Time
	done    chan struct{}
	running sync.WaitGroup

	mu      sync.Mutex
	history judge.History
}

func newRecorder(seed uint64) *recorder {
	r := &recorder{began: time.Now(), done: make(chan struct{}), history: judge.History{Seed: seed}}
	r.running.Go(r.watchForStalls)
	return r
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

func (r *recorder) watchForStalls() {
	for {
		due := r.now() + stallTick
		select {
		case <-r.done:
			return
		case <-time.After(stallTick):
		}
		if r.now() > due+stallAfter {
			note(r, &r.history.Stalls, r.since(due))
		}
	}
}

func (r *recorder) finish() judge.History {
	close(r.done)
	r.running.Wait()
	return r.history
}
