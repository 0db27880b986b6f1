package feed

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/versioner"
)

// keptChanges and keptKeyBytes bound what is remembered of one large revision.
const (
	keptChanges  = 32
	keptKeyBytes = 16 << 10
)

// Change is what one write did to one key or object. It never holds a value.
type Change struct {
	Key  string
	UID  string
	Type tier.EventType
	// Digest covers what was written, and is the same on every sound member.
	Digest uint64
}

// Revision is all that happened at one version.
type Revision struct {
	Version versioner.Version
	// Digest covers every change, kept or not. It is zero when there is none.
	Digest uint64

	changes []Change
	// count, firstWrite and deletes are of all the changes, kept or not.
	count      int
	firstWrite tier.EventType
	deletes    bool
}

// NewRevision sums up the changes at one version, given in the member's order.
// It takes the slice over.
func NewRevision(version versioner.Version, changes []Change) Revision {
	r := Revision{Version: version, count: len(changes)}
	kept, keyBytes := 0, 0
	for i, c := range changes {
		// A cache that has missed an event calls the next write Added where others say Modified, or the reverse.
		// That write repairs it, so the digest tells only deletes from writes.
		var deleted uint64
		if c.Type == tier.Deleted {
			r.deletes, deleted = true, 1
		} else {
			r.firstWrite = cmp.Or(r.firstWrite, c.Type)
		}
		r.Digest = Digest(xxhash.Sum64String(c.Key), xxhash.Sum64String(c.UID), deleted, c.Digest, r.Digest)
		keyBytes += len(c.Key)
		if i < keptChanges && (i == 0 || keyBytes <= keptKeyBytes) {
			kept++
		}
	}
	r.changes = changes
	if kept < len(changes) {
		r.changes = slices.Clone(changes[:kept])
	}
	return r
}

// Digest folds numbers into one fingerprint, which is never zero.
func Digest(parts ...uint64) uint64 {
	buf := make([]byte, 0, 64)
	for _, part := range parts {
		buf = binary.LittleEndian.AppendUint64(buf, part)
	}
	return max(xxhash.Sum64(buf), 1)
}

// First returns the first change, if there is one. An apiserver has one change at each version.
func (r Revision) First() Change {
	if len(r.changes) == 0 {
		return Change{}
	}
	return r.changes[0]
}

// FirstKey returns the key of First.
func (r Revision) FirstKey() string { return r.First().Key }

// Keys returns those of the changes, and whether all were kept.
func (r Revision) Keys() (keys []string, all bool) {
	for _, c := range r.changes {
		keys = append(keys, c.Key)
	}
	return keys, len(keys) == r.count
}

// NotWritten is the Digests.Object of a key or object that a version did not leave written.
const NotWritten uint64 = 1

// Judge says whether this revision is what was claimed; key and uid may be empty.
// The caller makes sure that the watch covers the claim. Judge reports false when the
// answer lies among the changes that were not kept.
func (r Revision) Judge(expect tier.Expect, key, uid string) (tier.Evidence, bool) {
	e := tier.Evidence{State: tier.StateMismatch}
	write, deletes, whole := r.firstWrite, r.deletes, len(r.changes) == r.count
	otherUID := false
	if key != "" {
		write, deletes = "", false
		object := NotWritten
		for _, c := range r.changes {
			if c.Key != key {
				continue
			}
			object = c.Digest
			if c.Type == tier.Deleted {
				object = NotWritten
			}
			switch {
			case uid != "" && c.UID != uid:
				otherUID = true
			case c.Type == tier.Deleted:
				deletes = true
			default:
				write = c.Type
			}
		}
		if whole {
			e.Shown.Object = object
		}
	}

	switch {
	case write != "" && expect.Accepts(write):
		e.State, e.Basis, e.Event = tier.StateObserved, tier.ByEvent, write
	case deletes && expect.Accepts(tier.Deleted):
		e.State, e.Basis, e.Event = tier.StateObserved, tier.ByEvent, tier.Deleted
	case key != "" && !whole:
		return tier.Evidence{}, false
	case deletes:
		e.Cause = cause.IsDelete(r.Version)
	case write != "":
		e.Cause = cause.IsWrite(r.Version)
	case otherUID:
		e.Cause = cause.OfOtherUID(r.Version)
	case key != "":
		e.Cause = cause.NotTouched(r.Version)
	default:
		e.Cause = cause.NothingWatched(r.Version)
	}
	return e, true
}

// size estimates the memory that a revision holds on to.
func (r Revision) size() int {
	size := 96
	for _, c := range r.changes {
		size += 64 + len(c.Key) + len(c.UID)
	}
	return size
}
