package apiserver

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/proof"
	"github.com/rvobserver/rvobserver/versioner"
)

// listPatience is how long a replica waits for another's list from etcd before it makes its own.
const listPatience = 2 * time.Second

// round is what the replicas of one question share about one resource.
type round struct {
	target tier.Target
	// stored is of a consistent list that began after the question. listing is held while one is made.
	stored  atomic.Pointer[proof.ListDigest]
	listing *semaphore.Weighted
	// granted ends once a replica has let a sweep read the resource. It is left out only if
	// every replica refuses it, since one alone may be stale in the roles or the CRDs, as in much else.
	granted context.Context
	grant   context.CancelFunc
}

func newRound() *round {
	r := &round{listing: semaphore.NewWeighted(1)}
	r.granted, r.grant = context.WithCancel(context.Background())
	return r
}

func (m *member) isGranted() bool { return m.round.granted.Err() != nil }

// storedDigest returns that of a consistent list, of at least v if etcd is there. Usually one replica lists for all.
func (r *round) storedDigest(ctx context.Context, cache *proof.Cache, v versioner.Version) (proof.ListDigest, error) {
	patient, cancel := context.WithTimeout(ctx, listPatience)
	defer cancel()
	if r.listing.Acquire(patient, 1) == nil {
		defer r.listing.Release(1)
	}
	if stored := r.stored.Load(); stored != nil && stored.Version >= v {
		return *stored, nil
	}
	stored, err := cache.StoredDigest(ctx)
	if err == nil && stored.Version >= v {
		r.stored.Store(&stored)
	}
	return stored, err
}
