package etcd

import (
	"cmp"
	"context"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/membership"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/proof"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/compare"
)

// Tier is the members of an etcd cluster, and of those that Config.Overrides names.
type Tier struct {
	// stores maps an overridden resource to its cluster, and "" to the main one.
	stores map[string]*store
}

var _ tier.EtcdBackend = (*Tier)(nil)

// store is one etcd cluster.
type store struct {
	*membership.Cluster
	storagePrefix string
	comparing     *compare.Turn
	// listing bounds the pages of keys that are in flight.
	listing *semaphore.Weighted
}

// New checks the settings. Nothing is dialled until Run.
func New(cfg Config) (*Tier, error) { return newOver(nil, cfg) }

func newOver(network func(context.Context, string) (net.Conn, error), cfg Config) (*Tier, error) {
	if cfg.Password != "" && cfg.Username == "" {
		return nil, cause.PasswordAlone
	}
	if cfg.TLS != nil {
		if _, err := cfg.TLS(); err != nil {
			return nil, err
		}
	}
	t := &Tier{stores: map[string]*store{}}
	add := func(name string, endpoints []string) error {
		cluster, err := membership.New(membership.Config{
			Store: name, Endpoints: endpoints, Fixed: cfg.Fixed, Listener: cfg.Listener, History: cfg.History,
			Dialer: &wire.Dialer{
				TLS: cfg.TLS, Username: cfg.Username, Password: cfg.Password,
				WatchPrefix: cfg.WatchPrefix, Direct: cfg.Direct, Network: network,
			},
		})
		t.stores[name] = &store{
			Cluster: cluster, storagePrefix: cfg.StoragePrefix,
			comparing: compare.NewTurn(), listing: semaphore.NewWeighted(listsAtOnce),
		}
		return err
	}
	if err := add("", cfg.Endpoints); err != nil {
		return nil, cause.BadSetting("endpoints", err)
	}
	for _, entry := range cfg.Overrides {
		name, endpoints, err := resource.ParseOverride(entry)
		if err != nil {
			return nil, err
		}
		if name == "" {
			continue
		}
		if err := add(name, endpoints); err != nil {
			return nil, cause.BadSetting("etcd-servers-overrides", err)
		}
	}
	return t, nil
}

// Run keeps the connections until ctx ends, and returns once they are closed.
// Call it once. Questions may be asked before it has started.
func (t *Tier) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, s := range t.stores {
		running.Go(func() { s.Run(ctx) })
	}
	running.Wait()
}

// Name returns tier.Etcd.
func (*Tier) Name() tier.Name { return tier.Etcd }

// storeOf returns the one cluster whose revisions the claim's version compares with.
func (t *Tier) storeOf(c tier.Claim) *store {
	return cmp.Or(t.stores[resource.Store(c.Resolved)], t.stores[""])
}

func (s *store) claimOf(c tier.Claim) proof.Claim {
	if c.Name != "" {
		c.Key = resource.StorageKey(s.storagePrefix, c.Resolved, c.Namespace, c.Name)
	}
	return proof.Claim{Version: c.Version, Expect: c.Expect, Key: c.Key}
}

// Members is part of tier.Backend.
func (t *Tier) Members(q tier.Question) (tier.Roster, error) {
	s := t.storeOf(q.Claim)
	now := s.Roster()
	if q.ClusterID != 0 && now.Unknown == nil && q.ClusterID != now.ClusterID {
		return tier.Roster{}, tier.Invalidf("cluster_id",
			"the output came from etcd cluster %x, and these endpoints are of %x", q.ClusterID, now.ClusterID)
	}
	roster := now.Roster
	if len(t.stores) > 1 && q.Resolved.Plural == "" {
		roster.Narrowed = append(slices.Clip(roster.Narrowed), cause.OnlyMainEtcd)
	}
	roster.Secondary = s != t.stores[""]
	var round *proof.Round
	if q.Latest {
		round = proof.NewRound(q, now.Listed)
	}
	for _, m := range now.Listed {
		roster.Members = append(roster.Members, &member{Member: m, store: s, round: round})
	}
	return roster, nil
}

// Resolve is part of tier.Backend. It knows the built-in resources, and
// takes any other plural.group for a custom one.
func (*Tier) Resolve(_ context.Context, c tier.Claim) (tier.Claim, error) {
	return resource.Offline(c)
}

// UnderStoragePrefix reports whether kube-apiserver could have written a key.
func (t *Tier) UnderStoragePrefix(key string) bool {
	return strings.HasPrefix(key, resource.StorageRoot(t.stores[""].storagePrefix))
}

// Feeds returns the state of every member, from memory.
func (t *Tier) Feeds() []tier.FeedStatus {
	var all []tier.FeedStatus
	for _, name := range slices.Sorted(maps.Keys(t.stores)) {
		roster := t.stores[name].Roster()
		for _, m := range roster.Listed {
			if m.AliasOf == "" {
				st := m.Status(name)
				st.Voters = roster.Voters
				all = append(all, st)
			}
		}
	}
	return all
}

// Tried reports whether every member has been tried once, with or without success.
func (t *Tier) Tried() bool {
	return !slices.ContainsFunc(t.Feeds(), func(st tier.FeedStatus) bool { return !st.Tried })
}
