// Package findings is the record of standing divergences: the members that are known to hold wrong data.
// The health monitor writes it, and both it and the gate read it.
package findings

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/versioner"
)

// Subject is an etcd member, or a replica's cache of one resource.
type Subject struct {
	Tier, Store, Resource string
	// ID is an etcd member's, which it keeps at any address. Endpoint and Instance stand in where there is none.
	ID, Endpoint, Instance string
}

// Source is how a divergence was found, which decides how long it stands.
type Source int

// The sources, the strongest first.
const (
	// Past is a contradiction at a past version, which asking again would not find. It stands until the member
	// agrees with the others about its Suspects or, if those cannot be read, until it has a new session.
	// An etcd member keeps its data over that, so its finding then becomes one for a scrub to end.
	Past Source = iota
	// Scrub is a difference that a comparison of whole stores found. It stands until a later one finds none.
	Scrub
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
	return (f.Source == Past || f.Source == Scrub) && (q.BareLatest || q.Stopping)
}

// Record holds at most one finding for each subject and source. Its zero value is empty, and it is safe for concurrent use.
type Record struct {
	mu sync.Mutex
	// reread is the tier whose findings outlive a restart, even one that comes before their suspects are looked up.
	reread string
	// findings is replaced and never changed, so that a question reads it without a lock.
	findings atomic.Pointer[[]Finding]
}

// All returns the findings, the strongest first. The caller must not change them.
func (r *Record) All() []Finding {
	if all := r.findings.Load(); all != nil {
		return *all
	}
	return nil
}

// Of returns the strongest finding against s.
func (r *Record) Of(s Subject) (Finding, bool) {
	for _, f := range r.All() {
		if f.Subject == s {
			return f, true
		}
	}
	return Finding{}, false
}

// Add records f. If its source has a finding against that subject already, that one gains f's version and suspects.
func (r *Record) Add(f Finding) {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := slices.Clone(r.All())
	i := slices.IndexFunc(all, f.replaces)
	switch {
	case i < 0:
		f.Versions = []versioner.Version{f.Version}
		all = append(all, f)
		slices.SortStableFunc(all, func(a, b Finding) int { return int(a.Source - b.Source) })
	case f.Source != Past || all[i].Unknowable:
		return
	case !slices.Contains(all[i].Versions, f.Version):
		all[i].Versions = append(slices.Clip(all[i].Versions), f.Version)
		fallthrough
	default:
		all[i].Suspect(f.Suspects...)
	}
	r.findings.Store(&all)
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

// Repaired ends a finding whose suspects have all been read and agree, unless it has gained more since.
func (r *Record) Repaired(read Finding) {
	r.remove(func(f Finding) bool {
		return read.replaces(f) && len(f.Versions) == read.LookedUp && slices.Equal(f.Suspects, read.Suspects)
	})
}

func (f Finding) replaces(old Finding) bool {
	return old.Subject == f.Subject && old.Source == f.Source
}

// Clear ends the finding that one source has against s.
func (r *Record) Clear(s Subject, source Source) {
	r.remove(Finding{Subject: s, Source: source}.replaces)
}

// Update changes the finding that has the subject and source of old, if there is one.
func (r *Record) Update(old Finding, change func(*Finding)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.IndexFunc(r.All(), old.replaces); i >= 0 {
		all := slices.Clone(r.All())
		change(&all[i])
		r.findings.Store(&all)
	}
}

// Disconnected puts in doubt the findings that rest on s, since a repair takes a restart.
func (r *Record) Disconnected(s Subject) {
	for _, f := range r.All() {
		if f.restsOn(s) {
			r.Update(f, func(f *Finding) { f.InDoubt = true })
		}
	}
}

// Restarted takes note that s has a new session, for the findings about the past that rest on it and cannot be read again.
func (r *Record) Restarted(s Subject) {
	r.mu.Lock()
	reread := r.reread
	r.mu.Unlock()
	for _, f := range r.All() {
		if f.Source != Past || !f.restsOn(s) || f.Tier == reread && !f.Unknowable {
			continue
		}
		if f.Tier == reread {
			scrub := Finding{Subject: f.Subject, Source: Scrub, Version: f.Version, Cause: f.Cause}
			r.Add(scrub)
			r.Update(scrub, func(f *Finding) { f.InDoubt = true })
		}
		r.Clear(f.Subject, Past)
	}
}

// Inherit takes over the findings that new connections would not show again. Nobody has watched
// their members meanwhile, so they are in doubt. Call it before r is used.
func (r *Record) Inherit(old *Record) {
	old.mu.Lock()
	defer old.mu.Unlock()
	var kept []Finding
	for _, f := range old.All() {
		if f.Source == Scrub || f.Source == Past && f.Tier == old.reread {
			f.InDoubt = true
			kept = append(kept, f)
		}
	}
	r.reread = old.reread
	r.findings.Store(&kept)
}

// Rereads says that somebody looks up and reads again the suspects of a tier's findings.
func (r *Record) Rereads(tier string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reread = tier
}

// Left ends every finding that rests on s, which is no longer a member.
func (r *Record) Left(s Subject) { r.remove(func(f Finding) bool { return f.restsOn(s) }) }

func (f Finding) restsOn(s Subject) bool { return f.Subject == s || slices.Contains(f.TiedWith, s) }

func (r *Record) remove(ended func(Finding) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.ContainsFunc(r.All(), ended) {
		r.findings.Store(new(slices.DeleteFunc(slices.Clone(r.All()), ended)))
	}
}

// View is the gate's side of a Record. Its zero value follows none, and has no findings.
type View struct{ record atomic.Pointer[Record] }

// Follow makes the view show r, which may be nil.
func (v *View) Follow(r *Record) { v.record.Store(r) }

// All is that of the Record.
func (v *View) All() []Finding {
	if r := v.record.Load(); r != nil {
		return r.All()
	}
	return nil
}
