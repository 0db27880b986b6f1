package findings

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rvobserver/rvobserver/versioner"
)

// Record holds at most one finding for each subject and source. Its zero value is empty, and it is safe for concurrent use.
type Record struct {
	mu sync.Mutex
	// findings is replaced and never changed, so that a question reads it without a lock.
	findings    atomic.Pointer[[]Finding]
	comparisons atomic.Pointer[[]Comparison]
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

// Announce returns the strongest finding against s, and whether s has had none since the last call.
func (r *Record) Announce(s Subject) (strongest Finding, isNew bool) {
	strongest, isNew = r.Of(s)
	for _, f := range r.All() {
		if f.Subject == s && f.Announced {
			isNew = false
		} else if f.Subject == s {
			r.Update(f, func(f *Finding) { f.Announced = true })
		}
	}
	return strongest, isNew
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
	case f.Source != Past:
		return
	case all[i].EndsByComparison():
		all[i].Repeats++
	case !slices.Contains(all[i].Versions, f.Version):
		all[i].Versions = append(slices.Clip(all[i].Versions), f.Version)
		fallthrough
	default:
		all[i].Suspect(f.Suspects...)
	}
	r.findings.Store(&all)
}

// Repaired ends a finding whose member has been read and agrees, unless it has gained more since.
func (r *Record) Repaired(read Finding) {
	r.remove(func(f Finding) bool {
		same := f.Repeats == read.Repeats && len(f.Versions) == len(read.Versions) && slices.Equal(f.Suspects, read.Suspects)
		return read.replaces(f) && same && f.Unknowable == read.Unknowable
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

// StillWrong ends the doubt about the findings against s.
func (r *Record) StillWrong(s Subject) {
	for _, f := range r.All() {
		if f.Subject == s && f.InDoubt {
			r.Update(f, func(f *Finding) { f.InDoubt = false })
		}
	}
}

// Inherit takes over the findings that last. Nobody has watched
// their members meanwhile, so they are in doubt. Call it before r is used.
func (r *Record) Inherit(old *Record) {
	var kept []Finding
	for _, f := range old.All() {
		if f.Lasts() {
			f.InDoubt, f.Announced = true, false
			kept = append(kept, f)
		}
	}
	r.findings.Store(&kept)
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
