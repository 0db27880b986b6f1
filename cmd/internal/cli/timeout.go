package cli

import (
	"context"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
)

const (
	// answerGrace is how long past its timeout the work may take to put its answer together.
	answerGrace = 750 * time.Millisecond
	// closeGrace is how long connections may take to close once the answer is in.
	closeGrace = 250 * time.Millisecond
)

// await returns the result of work, or false if work is still running grace after ctx ended. It then
// runs on until the process exits, since a read of a pipe or a credential plugin cannot be cancelled.
func await[T any](ctx context.Context, grace time.Duration, work func() T) (result T, ok bool) {
	done := make(chan T, 1)
	go func() { done <- work() }()
	select {
	case result = <-done:
		return result, true
	case <-ctx.Done():
	}
	select {
	case result = <-done:
		return result, true
	case <-time.After(grace):
		return result, false
	}
}

// runWithTimeout runs work, which should enforce the timeout itself, and abandons it if it overruns.
// Functions that work passes to background run until work has returned.
func runWithTimeout[T any](ctx context.Context, timeout time.Duration, work func(ctx context.Context, background func(run func(context.Context))) T) (result T, ok bool) {
	// An interrupted canary still needs its tier to remove its write.
	backgroundCtx, stopBackground := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Add(1)
	limit, cancel := async.WithIdleTimeout(ctx, time.Now(), timeout)
	defer cancel()
	// The work may use the grace, so it sees the limit only in order to move it.
	working, interrupt := context.WithCancel(context.WithoutCancel(limit))
	defer context.AfterFunc(ctx, interrupt)()
	result, ok = await(limit, answerGrace, func() T {
		defer running.Done()
		return work(working, func(run func(context.Context)) { running.Go(func() { run(backgroundCtx) }) })
	})
	stopBackground()
	if ok {
		await(backgroundCtx, closeGrace, func() bool { running.Wait(); return true })
	}
	return result, ok
}
