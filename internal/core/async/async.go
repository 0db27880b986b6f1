// Package async holds the small pieces of concurrency that several packages share.
package async

import (
	"context"
	"sync"
	"time"
)

// Map calls f for all the inputs at once, and returns the results in order. There must be at least one.
func Map[T, R any](inputs []T, f func(T) R) []R {
	results := make([]R, len(inputs))
	var running sync.WaitGroup
	for i, input := range inputs[1:] {
		running.Go(func() { results[i+1] = f(input) })
	}
	results[0] = f(inputs[0])
	running.Wait()
	return results
}

// Signal leaves one signal in a channel that has room for it, and never blocks.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Closed reports whether c is closed. A nil channel never is.
func Closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Broadcast wakes those who wait on *c, and puts a new channel there for later ones.
func Broadcast(c *chan struct{}) {
	close(*c)
	*c = make(chan struct{})
}

// RunGroup runs goroutines that may be started before Run is, and waits for them. Its zero value is ready.
type RunGroup struct {
	mu      sync.Mutex
	ctx     context.Context
	queued  []func()
	over    bool
	running sync.WaitGroup
}

// Go runs job, once Run has been called. Its context ends with that of Run, or by stop.
func (g *RunGroup) Go(job func(context.Context)) (stop context.CancelFunc) {
	ctx, stop := context.WithCancel(context.Background())
	launch := func() {
		unlink := context.AfterFunc(g.ctx, stop)
		g.running.Go(func() {
			defer unlink()
			defer stop()
			job(ctx)
		})
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.over:
		stop()
	case g.ctx == nil:
		g.queued = append(g.queued, launch)
	default:
		launch()
	}
	return stop
}

// Run returns once ctx and every job have ended. Call it once.
func (g *RunGroup) Run(ctx context.Context) {
	g.mu.Lock()
	g.ctx = ctx
	for _, launch := range g.queued {
		launch()
	}
	g.queued = nil
	g.mu.Unlock()

	<-ctx.Done()
	g.mu.Lock()
	g.over = true
	g.mu.Unlock()
	g.running.Wait()
}

// Pause waits for d, and reports false if ctx ended first.
func Pause(ctx context.Context, d time.Duration) bool {
	if d <= 0 {
		// Under synctest, timers that are due at once crash the race detector: https://go.dev/issue/78156.
		return ctx.Err() == nil
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
