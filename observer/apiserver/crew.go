package apiserver

import (
	"context"
	"sync"
)

// crew runs the tier's goroutines. Those started before run wait for it.
type crew struct {
	mu      sync.Mutex
	ctx     context.Context
	queued  []func()
	over    bool
	running sync.WaitGroup
}

// start runs job until it returns. Its context ends with the crew's, or by stop.
func (c *crew) start(job func(context.Context)) (stop context.CancelFunc) {
	ctx, stop := context.WithCancel(context.Background())
	launch := func() {
		unlink := context.AfterFunc(c.ctx, stop)
		c.running.Go(func() {
			defer unlink()
			defer stop()
			job(ctx)
		})
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.over:
		stop()
	case c.ctx == nil:
		c.queued = append(c.queued, launch)
	default:
		launch()
	}
	return stop
}

func (c *crew) run(ctx context.Context) {
	c.mu.Lock()
	c.ctx = ctx
	for _, launch := range c.queued {
		launch()
	}
	c.queued = nil
	c.mu.Unlock()

	<-ctx.Done()
	c.mu.Lock()
	c.over = true
	c.mu.Unlock()
	c.running.Wait()
}

// slots bounds how many requests of one kind are in flight.
type slots chan struct{}

func (s slots) take(ctx context.Context) error {
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s slots) free() { <-s }

// renew wakes those who wait on a channel, and gives later ones a new one.
func renew(c *chan struct{}) {
	close(*c)
	*c = make(chan struct{})
}
