package health

import (
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/versioner"
)

const (
	// grain is the time within which writes share one mark.
	grain = 50 * time.Millisecond
	// Past maxMarks, marks merge until each spans up to 1/precision of its age.
	// That leaves room for years of writes.
	maxMarks, precision = 4096, 100
)

// timeline remembers when writes were first seen, in bounded memory.
type timeline []mark

// mark covers the writes above the mark before it, up to through. The first was seen at since.
type mark struct {
	through versioner.Version
	since   time.Time
}

// head is the newest write known, or zero.
func (t timeline) head() versioner.Version {
	if len(t) == 0 {
		return 0
	}
	return t[len(t)-1].through
}

// add records a write, unless it is known.
func (t *timeline) add(v versioner.Version, now time.Time) {
	switch n := len(*t); {
	case v <= t.head():
	case n > 0 && now.Sub((*t)[n-1].since) < grain:
		(*t)[n-1].through = v
	default:
		if n >= maxMarks {
			t.thin(now)
		}
		*t = append(*t, mark{through: v, since: now})
	}
}

func (t *timeline) thin(now time.Time) {
	kept := (*t)[:1]
	for i, m := range (*t)[1:] {
		// A mark's writes may go on until the next begins.
		end := now
		if i+2 < len(*t) {
			end = (*t)[i+2].since
		}
		if last := &kept[len(kept)-1]; end.Sub(last.since) <= now.Sub(end)/precision {
			last.through = m.through
		} else {
			kept = append(kept, m)
		}
	}
	*t = kept
}

// firstAbove returns when the oldest write above v was first seen, or the zero time if there is none.
func (t timeline) firstAbove(v versioner.Version) time.Time {
	if i := t.above(v); i < len(t) {
		return t[i].since
	}
	return time.Time{}
}

// forgetAbove drops every mark that holds a write above v.
func (t *timeline) forgetAbove(v versioner.Version) { *t = (*t)[:t.above(v)] }

func (t timeline) above(v versioner.Version) int {
	i, found := slices.BinarySearchFunc(t, v, func(m mark, v versioner.Version) int { return m.through.Compare(v) })
	if found {
		i++
	}
	return i
}
