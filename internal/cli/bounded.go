package cli

import (
	"context"
	"io"
	"os"
	"sync"
	"time"
)

const (
	// lateAnswer is how long past its timeout the work may take to put its answer together.
	lateAnswer = 750 * time.Millisecond
	// closeGrace is how long connections may take to close once the answer is in.
	closeGrace = 250 * time.Millisecond
)

// await returns what work returns, unless work outlasts the end of ctx by grace. Such work is
// left behind for the exit to end: a read of a pipe or a credential plugin cannot be cancelled.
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

// bounded runs work, which keeps the timeout itself, and gives up on it if it does not.
// Whatever work hands to background runs until it has returned.
func bounded[T any](ctx context.Context, timeout time.Duration, work func(background func(run func(context.Context))) T) (result T, ok bool) {
	// An interrupted canary still needs its tier to remove its write.
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Add(1)
	limit, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	result, ok = await(limit, lateAnswer, func() T {
		defer running.Done()
		return work(func(run func(context.Context)) { running.Go(func() { run(life) }) })
	})
	end()
	if ok {
		await(life, closeGrace, func() bool { running.Wait(); return true })
	}
	return result, ok
}

// relayStderr gives credential plugins a pipe in place of our standard error. A plugin that hangs
// outlives us, and would keep whoever reads our standard error waiting. Call stop before the exit.
func (a *app) relayStderr() (stop func()) {
	if !a.alone || a.terminalWidth(a.Stderr) > 0 {
		return func() {}
	}
	r, w, err := os.Pipe()
	if err != nil {
		return func() {}
	}
	os.Stderr = w
	var copying sync.WaitGroup
	copying.Go(func() { _, _ = io.Copy(a.Stderr, r) })
	return func() {
		w.Close()
		if r.SetReadDeadline(time.Now().Add(20*time.Millisecond)) == nil {
			copying.Wait()
		}
	}
}
