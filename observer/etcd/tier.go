package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/rvobserver/rvobserver/internal/resource"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/feed"
)

// Tier is the members of an etcd cluster, and of those that Config.Overrides names.
type Tier struct {
	// stores maps an overridden resource to its cluster, and "" to the main one.
	stores map[string]*store
}

// New checks the settings. Nothing is dialled until Run.
func New(cfg Config) (*Tier, error) {
	cfg.StoragePrefix = cmp.Or(cfg.StoragePrefix, "/registry")
	if cfg.Password != "" && cfg.Username == "" {
		return nil, errors.New("--password needs --user")
	}
	if cfg.TLS != nil {
		if _, err := cfg.TLS(); err != nil {
			return nil, err
		}
	}
	main, err := newStore(&cfg, "", cfg.Endpoints)
	if err != nil {
		return nil, fmt.Errorf("--endpoints: %w", err)
	}
	t := &Tier{stores: map[string]*store{"": main}}
	for _, entry := range cfg.Overrides {
		name, endpoints, err := resource.ParseOverride(entry)
		if err != nil {
			return nil, err
		}
		if t.stores[name], err = newStore(&cfg, name, endpoints); err != nil {
			return nil, fmt.Errorf("--etcd-servers-overrides: %w", err)
		}
	}
	return t, nil
}

// Run keeps the connections until ctx ends, and returns once they are closed.
// Call it once. Questions may be asked before it has started.
func (t *Tier) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, s := range t.stores {
		running.Go(func() { s.run(ctx) })
	}
	running.Wait()
}

// Name returns observer.Etcd.
func (*Tier) Name() observer.TierName { return observer.Etcd }

// storeOf returns the one cluster whose revisions the claim's version compares with.
func (t *Tier) storeOf(c observer.Claim) *store {
	return cmp.Or(t.stores[resource.Store(c.Resolved)], t.stores[""])
}

// Members is part of observer.Tier.
func (t *Tier) Members(q observer.Question) (observer.Roster, error) {
	now := t.storeOf(q.Claim).now.Load()
	if q.ClusterID != 0 && now.Unknown == "" && q.ClusterID != now.cluster {
		return observer.Roster{}, observer.Invalidf("cluster_id", "the output came from etcd cluster %x, and these endpoints are of %x", q.ClusterID, now.cluster)
	}
	roster := now.Roster
	if len(t.stores) > 1 && q.Resource == "" {
		roster.Note = strings.TrimPrefix(roster.Note+"; only the main etcd was asked: for one of --etcd-servers-overrides, give its resource", "; ")
	}
	if !q.Latest {
		return roster, nil
	}
	round := newRound(q)
	roster.Members = make([]observer.Member, len(now.members))
	for i, m := range now.members {
		bound := *m
		bound.round = round
		roster.Members[i] = &bound
	}
	return roster, nil
}

// Resolve is part of observer.Resolver. It knows the built-in resources, and
// takes any other plural.group for a custom one.
func (*Tier) Resolve(_ context.Context, c observer.Claim) (observer.Claim, error) {
	return resource.Offline(c)
}

// Feeds returns the standing of every member, from memory.
func (t *Tier) Feeds() []feed.Status {
	var all []feed.Status
	for _, name := range slices.Sorted(maps.Keys(t.stores)) {
		for _, m := range t.stores[name].now.Load().members {
			if m.aliasOf == "" {
				all = append(all, m.status(name))
			}
		}
	}
	return all
}

func (m *member) status(store string) feed.Status {
	st := feed.Status{ID: feed.ID{Tier: observer.Etcd, Store: store}, Tried: true}
	e, wrong := m.given()
	if !wrong {
		st = m.link.feed.Status()
		if s := m.link.feed.Session(); s != nil && st.Up {
			if e, wrong = m.impostor(s.Source); !wrong && s.Source.leaderless.Load() {
				st.Message = "has no leader"
			}
			// A voter that has just answered is about to list the members.
			st.Tried = !m.seed || s.Source.access == asLearner || m.link.refusesList()
		}
	}
	if wrong {
		st.Up, st.State, st.Message, st.Position, st.Shown = false, e.State, e.Message, 0, 0
	}
	st.Member = m.Identity
	return st
}

func (l *link) refusesList() bool {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	return l.unlisted != nil
}

// Tried reports whether every member has been tried once, with or without success.
func (t *Tier) Tried() bool {
	return !slices.ContainsFunc(t.Feeds(), func(st feed.Status) bool { return !st.Tried })
}
