package observer_test

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

// script is what a fake member does when it is asked.
type script func(ctx context.Context, c observer.Claim, report func(tier.Evidence))

func says(state observer.State, after time.Duration) script {
	return func(ctx context.Context, _ observer.Claim, report func(tier.Evidence)) {
		if async.Pause(ctx, after) {
			report(tier.Evidence{State: state, Position: 40})
		}
	}
}

func hangs(ctx context.Context, _ observer.Claim, _ func(tier.Evidence)) { <-ctx.Done() }

type fakeMember struct {
	observer.Identity
	script script
}

func (m fakeMember) Describe() observer.Identity { return m.Identity }

func (fakeMember) Recall(observer.Claim) (tier.Evidence, bool) { return tier.Evidence{}, false }

func (m fakeMember) Observe(ctx context.Context, c observer.Claim, report func(tier.Evidence)) {
	m.script(ctx, c, report)
}

// eitherTier lets a fake pass for either tier. What a test does not define, it must not call.
type eitherTier interface {
	tier.EtcdBackend
	tier.APIServerBackend
}

type fakeTier struct {
	eitherTier
	name observer.TierName

	mu      sync.Mutex
	roster  tier.Roster
	changed chan struct{}

	lock               tier.StoredLock
	wiring             tier.Wiring
	lockErr, wiringErr error
	// wiringTakes is how long the answer to a read of the wiring is under way.
	wiringTakes time.Duration

	// compare, if set, stands in for a comparison that finds every member equal.
	compare func(context.Context, observer.DiffOptions) tier.Comparison
}

func tierOf(name observer.TierName, scripts ...script) *fakeTier {
	t := &fakeTier{name: name, changed: make(chan struct{})}
	t.set(scripts...)
	return t
}

// set replaces the members, which are named m0, m1 and so on.
func (t *fakeTier) set(scripts ...script) {
	t.mu.Lock()
	defer t.mu.Unlock()
	close(t.changed)
	t.changed = make(chan struct{})
	t.roster = tier.Roster{Changed: t.changed}
	if t.name == observer.Etcd {
		t.roster.Voters = len(scripts)
	}
	for i, s := range scripts {
		id := observer.Identity{Name: fmt.Sprint("m", i), ID: fmt.Sprint("a", i), Endpoint: fmt.Sprintf("https://m%d.example:2379", i), Voting: true}
		t.roster.Members = append(t.roster.Members, fakeMember{id, s})
	}
}

func (t *fakeTier) Name() observer.TierName { return t.name }

func (t *fakeTier) Members(tier.Question) (tier.Roster, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.roster, nil
}

func (t *fakeTier) ReadLock(context.Context) (tier.StoredLock, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lock, t.lockErr
}

func (t *fakeTier) Wiring(ctx context.Context, _ []tier.Identity) (tier.Wiring, error) {
	defer async.Pause(ctx, t.wiringTakes)
	t.mu.Lock()
	defer t.mu.Unlock()
	w := t.wiring
	for _, m := range t.roster.Members {
		w.Heard = append(w.Heard, m.Describe())
	}
	return w, t.wiringErr
}

func (t *fakeTier) Resolve(_ context.Context, c observer.Claim) (observer.Claim, error) {
	return c, nil
}

func (t *fakeTier) Compare(ctx context.Context, opts observer.DiffOptions, _ []observer.Claim) (tier.Comparison, error) {
	if t.compare != nil {
		return t.compare(ctx, opts), nil
	}
	return t.found(nil), nil
}

func (t *fakeTier) CompareCaches(ctx context.Context, opts observer.DiffOptions, _ []observer.Claim, _ tier.KeyLister) (tier.Comparison, error) {
	return t.Compare(ctx, opts, nil)
}

// found is a comparison in which the members are equal, but for those named.
func (t *fakeTier) found(states map[string]observer.State) tier.Comparison {
	roster, _ := t.Members(tier.Question{})
	scope := observer.DiffScope{Tier: t.name, Finished: true}
	for _, member := range roster.Members {
		m := observer.MemberReport{Identity: member.Describe()}
		m.Set(cmp.Or(states[m.Name], observer.StateEqual), cause.KeysDiffer)
		scope.Members = append(scope.Members, m)
	}
	return tier.Comparison{Scopes: []observer.DiffScope{scope}}
}

func (t *fakeTier) UnderStoragePrefix(string) bool { return true }

func (t *fakeTier) OpenStore(context.Context, observer.Identity) (tier.ReplicaStore, error) {
	return t, nil
}

// All fakes are one store.
func (*fakeTier) Holds(context.Context, tier.StoreSample) (tier.Holding, error) {
	return tier.Holds, nil
}

func (*fakeTier) Sample() tier.StoreSample { return tier.StoreSample{} }

func (*fakeTier) Broken() <-chan struct{} { return nil }

func observerOf(t *testing.T, tiers ...observer.Tier) *observer.Observer {
	t.Helper()
	o, err := observer.New(observer.Config{Tiers: tiers})
	if err != nil {
		t.Fatal(err)
	}
	return o
}
