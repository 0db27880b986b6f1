package main

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/test/campaign/judge"
)

const (
	// A tick of stallTick that overruns by more than stallAfter is a stall.
	stallTick, stallAfter = 40 * time.Millisecond, 30 * time.Millisecond
	// A tick is starved if this process waited for a core starvedAt times as long as it ran. The kernel
	// wakes a sleeper promptly while busy threads queue, so the first measure misses most of those.
	starvedAt = 4
	// Alone on two cores, the campaign starves itself in many ticks. There it is a stall only if its threads waited this long in all.
	stalledAloneAt = 3 * stallTick
	// Each stalled tick raises the throttle, and each other one eases it. They balance when one tick in fifteen stalls.
	throttleUp, throttleDown, mostThrottle = 1.32, 1.02, 16
)

// A throttle is a factor, from 1 up, that follows the stalls.
type throttle struct {
	off bool

	mu     sync.Mutex
	excess float64
}

func (t *throttle) factor() float64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return 1 + t.excess
}

func (t *throttle) scale(by float64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.off {
		t.excess = min(max((1+t.excess)*by, 1), mostThrottle) - 1
	}
}

// watchForStalls records when this process was short of CPU. It does not ask the gate, whose own slowness is no excuse.
func (l *workload) watchForStalls(ctx context.Context, alone bool) {
	for start, before := l.rec.now(), readCPUTimes(); link.Sleep(ctx, stallTick) == nil; {
		after := readCPUTimes()
		tick := l.rec.since(start)
		waited, ran := after.waited-before.waited, after.ran-before.ran
		starved := waited > stallTick && waited > starvedAt*ran
		switch due := start + stallTick; {
		case starved && (!alone || waited > stalledAloneAt):
			note(l.rec, &l.rec.history.Stalls, tick)
			l.throttle.scale(throttleUp)
		case tick.End > due+stallAfter:
			note(l.rec, &l.rec.history.Stalls, judge.Span{Start: due, End: tick.End})
			l.throttle.scale(throttleUp)
		default:
			l.throttle.scale(1 / throttleDown)
		}
		start, before = tick.End, after
	}
}

// cpuTimes is how long this process's threads have run, and waited to. Only Linux tells; elsewhere it stays zero.
type cpuTimes struct{ ran, waited time.Duration }

func readCPUTimes() (sum cpuTimes) {
	threads, _ := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		var t cpuTimes
		line, _ := os.ReadFile("/proc/self/task/" + thread.Name() + "/schedstat") // it may have ended
		_, _ = fmt.Sscan(string(line), &t.ran, &t.waited)
		sum.ran, sum.waited = sum.ran+t.ran, sum.waited+t.waited
	}
	return sum
}
