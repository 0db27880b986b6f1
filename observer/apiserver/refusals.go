package apiserver

import (
	"sync"

	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// refusals is what the sweeps of one question share. A resource is left out only if every replica refuses it,
// since one alone may be stale in the roles or the CRDs, as in much else.
type refusals struct {
	mu      sync.Mutex
	granted map[tier.Resource]bool
	// contests void the evidence of the replicas that have left a resource out.
	contests map[tier.Resource][]func()
}

func newRefusals() *refusals {
	return &refusals{granted: map[tier.Resource]bool{}, contests: map[tier.Resource][]func(){}}
}

// refuse reports whether r may be left out, until contest is called.
func (rs *refusals) refuse(r tier.Resource, contest func()) bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.contests[r] = append(rs.contests[r], contest)
	return !rs.granted[r]
}

func (rs *refusals) grant(r tier.Resource) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.granted[r] = true
	for _, contest := range rs.contests[r] {
		contest()
	}
	delete(rs.contests, r)
}

func (rs *refusals) isGranted(r tier.Resource) bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return rs.granted[r]
}
