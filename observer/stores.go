package observer

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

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
}

// storeRecord holds the last result for each pair, so that questions share them.
type storeRecord struct {
	mu      sync.Mutex
	results map[pair]storeResult
	// running holds, for each comparison that is under way, a channel that is closed at its end.
	running map[pair]chan struct{}
}

// outcome leaves out a result from before since.
func (r *storeRecord) outcome(p pair, since time.Time) storeOutcome {
	r.mu.Lock()
	defer r.mu.Unlock()
	result := r.results[p]
	if result.began.Before(since) || slices.ContainsFunc(result.broken, async.Closed) {
		return storesUnheard
	}
	return result.outcome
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

// compareStores looks in each store of a pair for what the other has lately written.
func (o *Observer) compareStores(ctx context.Context, p pair) storeResult {
	result, parties := storeResult{began: time.Now()}, p[:]
	if p[1].isEtcd {
		parties = p[:1]
	}
	stores := make([]tier.ReplicaStore, len(parties))
	var opening errgroup.Group
	for i, who := range parties {
		opening.Go(func() (err error) {
			stores[i], err = o.replicas.OpenStore(ctx, Identity{Endpoint: who.endpoint, Instance: who.instance})
			return err
		})
	}
	switch {
	case opening.Wait() != nil:
		result.outcome = storesFailed
		return result
	case len(stores) == 1:
		result.outcome = lookFor(ctx, stores[0], o.etcd)
	default:
		result.outcome = compareReplicas(ctx, stores[0], stores[1])
	}
	for _, s := range stores {
		result.broken = append(result.broken, s.Broken())
	}
	return result
}

func compareReplicas(ctx context.Context, a, b tier.ReplicaStore) storeOutcome {
	ofA, ofB := a.Sample(), b.Sample()
	// The replicas' own tier knows which of two clusters has more votes.
	twoClusters := ofA.ClusterUID != ofB.ClusterUID && ofA.ClusterUID != "" && ofB.ClusterUID != ""
	if twoClusters || ofA.Lease == ofB.Lease && ofA.Lease.Version != 0 {
		return storesUnopposed
	}
	bothWays := async.Map([][2]tier.ReplicaStore{{a, b}, {b, a}}, func(way [2]tier.ReplicaStore) storeOutcome {
		return lookFor(ctx, way[0], way[1])
	})
	if slices.Contains(bothWays, storesDiffer) {
		return storesDiffer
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
