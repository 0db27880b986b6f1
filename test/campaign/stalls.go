package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/test/campaign/judge"
)

const (
	// A tick of stallTick that overruns by more than stallAfter is a stall.
	stallTick, stallAfter = 40 * time.Millisecond, 30 * time.Millisecond
	// A tick is starved if this process waited for a core starvedAt times as long as it ran. The kernel
	// wakes a sleeper promptly while busy threads queue, so the first measure misses most of those.
	// Alone on two cores, the campaign starves itself in half of its ticks, so there only the worst are stalls.
	starvedAt, stalledAloneAt = 4, 6
	// The machine is overloaded while the moving share of starved ticks is above overloadedAt.
	overloadedAt, newestWeight = 0.6, 0.05
)

// watchForStalls records when this process was short of CPU. It does not ask the gate, whose own slowness is no excuse.
func (l *workload) watchForStalls(ctx context.Context, alone bool) {
	var starvedLately float64
	for start, before := l.rec.now(), readCPUTimes(); link.Sleep(ctx, stallTick) == nil; {
		after := readCPUTimes()
		tick := l.rec.since(start)
		waited, ran := after.waited-before.waited, after.ran-before.ran
		starved := waited > stallTick && waited > starvedAt*ran
		starvedLately *= 1 - newestWeight
		if starved {
			starvedLately += newestWeight
		}
		l.overloaded.Store(starvedLately > overloadedAt)
		switch due := start + stallTick; {
		case starved && (!alone || waited > stalledAloneAt*ran):
			note(l.rec, &l.rec.history.Stalls, tick)
		case tick.End > due+stallAfter:
			note(l.rec, &l.rec.history.Stalls, judge.Span{Start: due, End: tick.End})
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
