package findings

import (
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// Coverage is how much of a subject's data has been compared.
type Coverage int

// The coverages, the least first.
const (
	Uncompared Coverage = iota // never, or not since etcd may have been restored
	Outdated                   // it was compared, and may have restarted since
	Versions                   // its keys and revisions, as it now runs
	Values                     // its values too; a cache has no more than that to compare
)

// Comparison is how far the monitor has got with one subject. What it has found is a Finding.
type Comparison struct {
	Subject
	Coverage Coverage
	// NotBefore puts off the next comparison of a member that keeps restarting.
	NotBefore time.Time
	// Narrowed says what the last one left out.
	Narrowed []*cause.Cause
	// State and Cause are set while the subject cannot be compared, and say why.
	State tier.State
	Cause *cause.Cause
}

// PutOff reports whether the subject has restarted too often to be compared again yet.
func (c Comparison) PutOff() bool { return time.Now().Before(c.NotBefore) }

// Recent reports whether its versions have been compared as it now runs or, if that is put off, within the last minute.
func (c Comparison) Recent() bool {
	return c.Coverage >= Versions || c.Coverage == Outdated && c.PutOff()
}

// Comparisons returns what SetComparisons was last given. Read it before All:
// a finding is added first, so that a subject never looks compared and sound while it is wrong.
func (r *Record) Comparisons() []Comparison {
	if all := r.comparisons.Load(); all != nil {
		return *all
	}
	return nil
}

// SetComparisons replaces them. Nobody may change the slice afterwards.
func (r *Record) SetComparisons(all []Comparison) { r.comparisons.Store(&all) }
