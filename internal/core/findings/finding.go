// Package findings is the record of the members that are known to hold wrong data.
// An Observer has one, and holds its answers to it. The health monitor writes it.
package findings

import (
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/versioner"
)

// Subject is an etcd member, or a replica's cache of one resource.
type Subject struct {
	Tier            tier.Name
	Store, Resource string
	// Namespace is set if the cache is watched in that one alone. It may be a caller's text, and is never shown.
	Namespace string
	// ID is an etcd member's, which it keeps at any address. Endpoint and Instance stand in where there is none.
	ID, Endpoint, Instance string
}

// Source is how a divergence was found, which decides how long it stands.
type Source int

// The sources, the strongest first.
const (
	// Past is a contradiction at a past version, which asking again would not find. It stands until the member
	// agrees with the others about its Suspects or, if those cannot be read, until a comparison finds it equal.
	Past Source = iota
	// Compared is a difference that a comparison of whole stores found. It stands until a later one finds none.
	Compared
	// Backend is the backend's own finding. It stands for as long as the backend says so.
	Backend
	// Probe is a periodic latest. It stands until a later one passes.
	Probe
)

// Finding is one standing divergence.
type Finding struct {
	Subject
	Source  Source
	Version versioner.Version
	Cause   *cause.Cause
	// TiedWith holds the other sides, if none had more votes. The repair of any side ends the finding.
	TiedWith []Subject
	// Versions holds Version, and the others at which the member was found wrong. Suspects are the keys written at the
	// first LookedUp of them, and those that callers named. Unknowable is set, and there are none, if not all can be known.
	Versions   []versioner.Version
	Suspects   []Suspect
	LookedUp   int
	Unknowable bool
	// ReadAt is when they were last looked up or read again.
	ReadAt time.Time
	// InDoubt is set while the member may have been repaired, and has not been read since. A question waits for that.
	InDoubt bool
	// Repeats counts the times that it was found again.
	Repeats int
	// Confirmed says that the member still had its suspect wrong at ReadAt, so that no comparison need look for a repair.
	Confirmed bool
	// ByScrub says that it may rest on an object that only a scrub reads.
	ByScrub bool
	// Announced is set once the status has listed it.
	Announced bool
}

// Suspect is an etcd key, or the object that it holds. It may be a caller's text, and is never shown.
type Suspect struct{ Key, Resource, Namespace, Name string }

// Question is what a finding needs to know of a question.
type Question struct {
	// SameResource says that it asks about the finding's resource. On etcd every question does.
	SameResource bool
	// BareLatest is a latest without a key or name.
	BareLatest bool
	// Stopping says that it is about stopping some other member.
	Stopping bool
}

// Fails reports whether q must be answered with diverged. Any other question goes by its own evidence, with a warning.
func (f Finding) Fails(q Question) bool {
	if !q.SameResource {
		return q.Stopping
	}
	// The question's own checks repeat those of a backend or a probe, and know of a repair sooner.
	return f.Lasts() && (q.BareLatest || q.Stopping)
}

// Lasts is true of a finding that new connections would not show again.
func (f Finding) Lasts() bool { return f.Source == Past || f.Source == Compared }

// EndsByComparison is true of one that lasts, and for which no list of keys holds all that may be wrong.
func (f Finding) EndsByComparison() bool {
	return f.Source == Compared || f.Source == Past && (f.Unknowable || f.Tier == tier.APIServer)
}

// maxSuspects bounds the reads that one finding takes.
const maxSuspects = 64

// Suspect adds to the suspects, and gives up on them once there are too many.
func (f *Finding) Suspect(more ...Suspect) {
	for _, s := range more {
		if !slices.Contains(f.Suspects, s) {
			f.Suspects = append(slices.Clip(f.Suspects), s)
		}
	}
	if f.Unknowable = f.Unknowable || max(len(f.Suspects), len(f.Versions)) > maxSuspects; f.Unknowable {
		f.Suspects = nil
	}
}
