package observer

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

const (
	// storeTimeout bounds the first comparison of two stores, of which one may be down.
	// Another is made only of two that answer, and may be far away.
	storeTimeout, storeRetryTimeout = 2 * time.Second, 10 * time.Second
	storeRetryPause                 = 200 * time.Millisecond
	// storesLast is how long a comparison serves latest. A replica's etcd can be replaced under it.
	storesLast = 10 * time.Second
)

// party is a replica, or the etcd tier.
type party struct {
	endpoint, instance string
	isEtcd             bool
}

func partyOf(id Identity) party { return party{endpoint: id.Endpoint, instance: id.Instance} }

// pair is two parties that must use one store. Its first is a replica.
type pair [2]party

func pairOf(replica, other party) pair {
	order := cmp.Or(cmp.Compare(replica.endpoint, other.endpoint), cmp.Compare(replica.instance, other.instance))
	if order > 0 && !other.isEtcd {
		return pair{other, replica}
	}
	return pair{replica, other}
}

// storeOutcome is how the comparison of a pair has ended.
type storeOutcome int

const (
	storesUnheard   storeOutcome = iota
	storesFailed                 // one of them did not answer
	storesUntested               // we may not read what would tell them apart
	storesDiffer                 // one lacks what the other holds
	storesUnopposed              // they are one, or what is wrong with them is found elsewhere
)

// storeResult stands while the connections that it rests on are unbroken.
type storeResult struct {
	outcome storeOutcome
	began   time.Time
	broken  []<-chan struct{}
	// silent holds the replicas that failed to answer.
	silent []party
}

// storeRecord holds the last result for each pair, so that questions share them.
type storeRecord struct {
	mu      sync.Mutex
	results map[pair]storeResult
	// running holds, for each comparison that is under way, a channel that is closed at its end.
	running map[pair]chan struct{}
}

// result leaves out one from before since.
func (r *storeRecord) result(p pair, since time.Time) storeResult {
	r.mu.Lock()
	defer r.mu.Unlock()
	result := r.results[p]
	if result.began.Before(since) || slices.ContainsFunc(result.broken, async.Closed) {
		return storeResult{}
	}
	return result
}

// update makes a comparison, or waits for the end of the one that is under way.
func (r *storeRecord) update(ctx context.Context, p pair, compare func() storeResult) {
	r.mu.Lock()
	done, underWay := r.running[p]
	if !underWay {
		done = make(chan struct{})
		r.running[p] = done
	}
	r.mu.Unlock()
	if underWay {
		select {
		case <-done:
		case <-ctx.Done():
		}
		return
	}
	result := compare()
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.results, func(_ pair, old storeResult) bool {
		return len(old.broken) == 0 && time.Since(old.began) > storesLast || slices.ContainsFunc(old.broken, async.Closed)
	})
	if ctx.Err() == nil {
		r.results[p] = result
	}
	delete(r.running, p)
	close(done)
}

// askedStore notes whether a replica has failed to answer.
type askedStore struct {
	tier.ReplicaStore
	failed atomic.Bool
}

func (s *askedStore) Holds(ctx context.Context, sample tier.StoreSample) (tier.Holding, error) {
	held, err := s.ReplicaStore.Holds(ctx, sample)
	if err != nil {
		s.failed.Store(true)
	}
	return held, err
}

// compareStores looks in each store of a pair for what the other has lately written.
func (o *Observer) compareStores(ctx context.Context, p pair) storeResult {
	result, parties := storeResult{began: time.Now()}, p[:]
	if p[1].isEtcd {
		parties = p[:1]
	}
	stores := async.Map(parties, func(who party) *askedStore {
		opened, err := o.replicas.OpenStore(ctx, Identity{Endpoint: who.endpoint, Instance: who.instance})
		if err != nil {
			return nil
		}
		return &askedStore{ReplicaStore: opened}
	})
	switch {
	case slices.Contains(stores, nil):
		result.outcome = storesFailed
	case len(stores) == 1:
		result.outcome = lookFor(ctx, stores[0], o.etcd)
	default:
		result.outcome = compareReplicas(ctx, stores[0], stores[1])
	}
	for i, s := range stores {
		if s == nil || s.failed.Load() {
			result.silent = append(result.silent, parties[i])
		}
		if s != nil && result.outcome != storesFailed {
			result.broken = append(result.broken, s.Broken())
		}
	}
	return result
}

func compareReplicas(ctx context.Context, a, b tier.ReplicaStore) storeOutcome {
	ofA, ofB := a.Sample(), b.Sample()
	switch twoClusters := ofA.ClusterUID != ofB.ClusterUID && ofA.ClusterUID != "" && ofB.ClusterUID != ""; {
	case twoClusters && ofA.Voted && ofB.Voted:
		return storesUnopposed // The replicas' own tier knows which of the two has more votes.
	case twoClusters:
		return storesDiffer
	case ofA.Lease == ofB.Lease && ofA.Lease.Version != 0:
		return storesUnopposed
	}
	bothWays := async.Map([][2]tier.ReplicaStore{{a, b}, {b, a}}, func(way [2]tier.ReplicaStore) storeOutcome {
		return lookFor(ctx, way[0], way[1])
	})
	switch {
	case slices.Contains(bothWays, storesDiffer):
		return storesDiffer
	case slices.Contains(bothWays, storesFailed):
		return storesFailed // The sample of a replica that is cut off is old, and so in every copy of its store.
	}
	return slices.Max(bothWays)
}

// lookFor looks in a store for a replica's sample.
func lookFor(ctx context.Context, from tier.ReplicaStore, in tier.Store) storeOutcome {
	sample := from.Sample()
	held, err := in.Holds(ctx, sample)
	switch {
	case err != nil:
		return storesFailed
	case held == tier.Holds:
		return storesUnopposed
	case held == tier.CannotTell:
		return storesUntested
	}
	// A cache that has outlived a restore shows a write that its own etcd lacks too. Its audit reports that.
	switch own, err := from.Holds(ctx, sample); {
	case err != nil:
		return storesFailed
	case own == tier.Lacks:
		return storesUnopposed
	}
	return storesDiffer
}
