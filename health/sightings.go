package health

import (
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/versioner"
)

// A member that trails by more than this is compared by the periodic latest alone.
const (
	maxSightings = 1 << 14
	sightingLife = time.Minute
)

// sighting is one revision as one member's watch showed it.
type sighting struct {
	version versioner.Version
	digest  uint64
	at      time.Time
}

// sightings are the recent ones of one session, oldest first.
type sightings []sighting

func (s *sightings) add(next sighting) {
	if len(*s) >= maxSightings {
		*s = slices.Delete(*s, 0, maxSightings/4)
	}
	*s = append(*s, next)
}

func (s sightings) at(v versioner.Version) (sighting, bool) {
	// Level members meet at the end.
	switch n := len(s); {
	case n == 0 || s[n-1].version < v:
		return sighting{}, false
	case s[n-1].version == v:
		return s[n-1], true
	}
	i, found := slices.BinarySearchFunc(s, v, func(s sighting, v versioner.Version) int { return s.version.Compare(v) })
	return s[i], found
}

func (s *sightings) expire(now time.Time) {
	old, _ := slices.BinarySearchFunc(*s, now.Add(-sightingLife), func(s sighting, t time.Time) int { return s.at.Compare(t) })
	if *s = (*s)[old:]; len(*s) == 0 {
		*s = nil
	}
}
