package judge

import (
	"cmp"
	"slices"
	"sort"
	"time"
)

// An index is a history arranged for look-up by time, version and key.
type index struct {
	History
	// eras has one entry more than Restores.
	eras []era
	// attempts holds every write of a key, acknowledged or not, in order of time.
	attempts map[string][]*Write
	reads    map[source][]*Read
	highest  int64
}

// A source is what one read takes in: an etcd member, or a replica's cache of one resource.
type source struct{ member, resource string }

// An era is the acknowledged writes that are in the store between two restores.
type era struct {
	// all and the lists of byKey are in order of version.
	all   []*Write
	byKey map[string][]*Write
}

func newIndex(h History) *index {
	l := &index{History: h, attempts: map[string][]*Write{}, reads: map[source][]*Read{}}
	l.Restores = slices.SortedFunc(slices.Values(h.Restores), func(a, b Restore) int { return cmp.Compare(a.At, b.At) })
	l.Writes = slices.SortedFunc(slices.Values(h.Writes), func(a, b Write) int { return cmp.Compare(a.Start, b.Start) })
	l.Stalls = slices.SortedFunc(slices.Values(h.Stalls), func(a, b Span) int { return cmp.Compare(a.Start, b.Start) })
	l.eras = make([]era, len(l.Restores)+1)
	for i := range l.Writes {
		w := &l.Writes[i]
		l.attempts[w.Key] = append(l.attempts[w.Key], w)
		l.highest = max(l.highest, w.Version)
		if n := l.eraAt(w.Start); n != l.eraAt(w.End) {
			w.Version = 0 // it may belong to either
		} else if w.Version != 0 {
			l.eras[n].all = append(l.eras[n].all, w)
		}
	}
	for n := range l.eras {
		e := &l.eras[n]
		if n > 0 {
			e.all = slices.Concat(upTo(l.eras[n-1].all, l.Restores[n-1].Kept), e.all)
		}
		slices.SortStableFunc(e.all, func(a, b *Write) int { return cmp.Compare(a.Version, b.Version) })
		e.byKey = map[string][]*Write{}
		for _, w := range e.all {
			e.byKey[w.Key] = append(e.byKey[w.Key], w)
		}
	}
	for i, r := range h.Reads {
		of := source{r.Member, r.Resource}
		l.reads[of] = append(l.reads[of], &h.Reads[i])
	}
	for _, reads := range l.reads {
		slices.SortFunc(reads, func(a, b *Read) int { return cmp.Compare(a.Start, b.Start) })
	}
	return l
}

func (l *index) eraAt(t time.Duration) int {
	return sort.Search(len(l.Restores), func(i int) bool { return l.Restores[i].At > t })
}

func upTo(writes []*Write, version int64) []*Write {
	return writes[:sort.Search(len(writes), func(i int) bool { return writes[i].Version > version })]
}

// from returns the writes at a version and after.
func (e era) from(version int64) []*Write { return e.all[len(upTo(e.all, version-1)):] }

// at returns all that a version changed, or nothing if that is not known.
func (e era) at(version int64) []*Write { return upTo(e.from(version), version) }

// before returns the writes of a key that were acknowledged by t.
func (e era) before(key string, t time.Duration) []*Write {
	writes := e.byKey[key]
	return writes[:sort.Search(len(writes), func(i int) bool { return writes[i].End > t })]
}

// mayChange reports whether a put, or a delete, of the key may have taken effect during s.
func (l *index) mayChange(key string, del bool, s Span) bool {
	attempts := l.attempts[key]
	begun := attempts[:sort.Search(len(attempts), func(i int) bool { return attempts[i].Start > s.End })]
	for _, w := range slices.Backward(begun) {
		if w.End+maxWriteDelay <= s.Start {
			break
		}
		if w.Delete == del && (w.Version == 0 || w.End > s.Start) {
			return true
		}
	}
	return false
}

// readAfter returns the first read of a source that began at t or later, or nil.
func (l *index) readAfter(of source, t time.Duration) *Read {
	reads := l.reads[of]
	if i := sort.Search(len(reads), func(i int) bool { return reads[i].Start >= t }); i < len(reads) {
		return reads[i]
	}
	return nil
}

// during reports whether a fault with that effect touches s.
func (l *index) during(effect Effect, s Span) bool {
	return slices.ContainsFunc(l.Faults, func(f Fault) bool { return f.Effect == effect && f.overlaps(s) })
}

func (l *index) healthy(s Span) bool { return !l.during(Disrupts, s) && !l.during(Corrupts, s) }

// elapsed is the length of s, less its stalls.
func (l *index) elapsed(s Span) time.Duration { return s.End - s.Start - l.stalled(s) }

// stalled is how much of s was lost for want of CPU. Stalls do not overlap.
func (l *index) stalled(s Span) (total time.Duration) {
	first := sort.Search(len(l.Stalls), func(i int) bool { return l.Stalls[i].End > s.Start })
	for _, stall := range l.Stalls[first:] {
		if stall.Start >= s.End {
			break
		}
		total += max(min(stall.End, s.End)-max(stall.Start, s.Start), 0)
	}
	return total
}
