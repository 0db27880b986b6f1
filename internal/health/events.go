package health

import (
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/versioner"
)

// A member that trails by more than this is compared by the periodic latest alone.
const (
	maxEvents = 1 << 14
	eventLife = time.Minute
)

// event is one revision as one member's watch showed it.
type event struct {
	version versioner.Version
	digest  uint64
	// sinceEpoch is a third of the size of a time.Time, and millions are kept.
	sinceEpoch time.Duration
}

var epoch = time.Now()

func (e event) at() time.Time { return epoch.Add(e.sinceEpoch) }

// events are the recent ones of one session, oldest first.
type events []event

func (s *events) add(next event) {
	if len(*s) >= maxEvents {
		*s = slices.Delete(*s, 0, maxEvents/4)
	}
	*s = append(*s, next)
}

func (s events) at(v versioner.Version) (event, bool) {
	// Level members meet at the end.
	switch n := len(s); {
	case n == 0 || s[n-1].version < v:
		return event{}, false
	case s[n-1].version == v:
		return s[n-1], true
	}
	i, found := slices.BinarySearchFunc(s, v, func(s event, v versioner.Version) int { return s.version.Compare(v) })
	return s[i], found
}

func (s *events) expire(now time.Time) {
	old, _ := slices.BinarySearchFunc(*s, now.Add(-eventLife), func(s event, t time.Time) int { return s.at().Compare(t) })
	*s = (*s)[old:]
	if len(*s) == 0 {
		*s = nil
	}
}
