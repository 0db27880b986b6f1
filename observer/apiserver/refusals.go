package apiserver

import (
	"sync"

	"github.com/rvobserver/rvobserver/observer"
)

// refusals is what the sweeps of one question share. A resource is left out only if every replica refuses it,
// since one alone may be stale in the roles or the CRDs, as in much else.
type refusals struct {
	mu      sync.Mutex
	granted map[observer.Resource]bool
	// contests void the evidence of the replicas that have left a resource out.
	contests map[observer.Resource][]func()
}

func newRefusals() *refusals {
	return &refusals{granted: map[observer.Resource]bool{}, contests: map[observer.Resource][]func(){}}
}

// refuse reports whether r may be left out, until contest is called.
func (rs *refusals) refuse(r observer.Resource, contest func()) bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.contests[r] = append(rs.contests[r], contest)
	return !rs.granted[r]
}

func (rs *refusals) grant(r observer.Resource) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.granted[r] = true
	for _, contest := range rs.contests[r] {
		contest()
	}
	delete(rs.contests, r)
}

func (rs *refusals) isGranted(r observer.Resource) bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return rs.granted[r]
}
