// Package writelog keeps the writes that a recorder has yet to see observed.
//
// Members apply writes in order, but the newest does not stand for the others: it may have come after
// a restore that lost them.
package writelog

import (
	"cmp"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/versioner"
)

// Limit is how many writes a Log keeps.
const Limit = 32

// Log is not safe for concurrent use. Its zero value is empty.
type Log[T any] struct {
	entries   []entry[T]
	lastAdded time.Time
}

type entry[T any] struct {
	write   *T
	version versioner.Version
	// pause is how long it took for another write to follow.
	pause time.Duration
}

// Add takes a write that has just returned. Past the limit it drops the one that the next followed soonest.
// A restore stops all writes for a while, so the last before it is kept, and that is lost if any is.
func (l *Log[T]) Add(write *T, version versioner.Version) {
	if n := len(l.entries); n > 0 {
		l.entries[n-1].pause = max(l.entries[n-1].pause, time.Since(l.lastAdded))
	}
	l.entries, l.lastAdded = append(l.entries, entry[T]{write: write, version: version}), time.Now()
	if len(l.entries) <= Limit {
		return
	}
	highest := slices.MaxFunc(l.entries, func(a, b entry[T]) int { return cmp.Compare(a.version, b.version) })
	drop := -1
	for i, e := range l.entries[:Limit] {
		if e.write != highest.write && (drop < 0 || e.pause < l.entries[drop].pause) {
			drop = i
		}
	}
	l.Remove(l.entries[drop].write)
}

// Remove forgets a write, if it is still there.
func (l *Log[T]) Remove(write *T) {
	l.entries = slices.DeleteFunc(l.entries, func(e entry[T]) bool { return e.write == write })
}

// All returns the writes, with the last first.
func (l *Log[T]) All() (writes []*T) {
	for _, e := range slices.Backward(l.entries) {
		writes = append(writes, e.write)
	}
	return writes
}

// Empty reports whether there is no write.
func (l *Log[T]) Empty() bool { return len(l.entries) == 0 }
