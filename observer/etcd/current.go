package etcd

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/membership"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/proof"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

// canaryLife is when etcd removes a canary's key if we do not get to.
const canaryLife = 2 * time.Minute

// Current is part of tier.Backend. etcd does not know uids.
func (t *Tier) Current(ctx context.Context, c tier.Claim) (versioner.Version, string, error) {
	st := t.storeOf(c)
	key := st.claimOf(c).Key
	s, err := st.currentSession(ctx, key)
	if err != nil {
		return 0, "", err
	}
	kv, err := s.Source.Key(ctx, key, 0, false)
	return versioner.Version(kv.GetModRevision()), "", wire.Plain(err)
}

// WasStored reports whether an object that is gone stood at the claim's version, or a later
// one, when etcd was last compacted.
func (t *Tier) WasStored(ctx context.Context, c tier.Claim) bool {
	st := t.storeOf(c)
	key := st.claimOf(c).Key
	s, err := st.currentSession(ctx, key)
	if err != nil {
		return false
	}
	kv, err := s.Source.OldestKey(ctx, key)
	return err == nil && kv != nil && kv.CreateRevision <= int64(c.Version) && int64(c.Version) <= kv.ModRevision
}

// Canary writes a leased key of its own under prefix, and returns the claim
// for that write. Calling tidy removes the key; otherwise its lease does.
func (t *Tier) Canary(ctx context.Context, prefix string) (tier.Claim, func(context.Context), error) {
	key := prefix + rand.Text()
	s, err := t.stores[""].currentSession(ctx, key)
	if err != nil {
		return tier.Claim{}, nil, err
	}
	version, tidy, err := s.Source.PutLeased(ctx, key, canaryLife)
	if err != nil {
		return tier.Claim{}, nil, err
	}
	return tier.Claim{Version: version, Key: key}, tidy, nil
}

// currentSession returns the session of the first voter to answer a linearizable read.
func (s *store) currentSession(ctx context.Context, key string) (*membership.Session, error) {
	for ctx.Err() == nil {
		if found, err := firstCurrent(ctx, s.Roster(), key); found != nil || err != nil {
			return found, err
		}
	}
	return nil, cause.NobodyCurrent
}

// firstCurrent returns nothing if ctx ends or the roster changes first, and an error if every voter refuses.
func firstCurrent(ctx context.Context, r *membership.Roster, key string) (*membership.Session, error) {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Each voter sends at most once on each channel.
	found, refused := make(chan *membership.Session, len(r.Listed)), make(chan error, len(r.Listed))
	voters := 0
	for _, m := range r.Listed {
		if !m.Voting || !m.Reachable() {
			continue
		}
		voters++
		var refuse, find sync.Once
		report := func(e tier.Evidence) {
			if e.State == tier.StateDenied {
				refuse.Do(func() { refused <- e.Cause.Within("%s: %s", m.Name) })
			}
		}
		ask := func(ctx context.Context, s *membership.Session, report feed.Report) {
			if proof.Retry(ctx, report, func() error { _, err := membership.Linearizable(ctx, s, key); return err }) {
				find.Do(func() { found <- s })
			}
		}
		running.Go(func() { m.Observe(ctx, report, ask) })
	}
	for {
		select {
		case s := <-found:
			return s, nil
		case err := <-refused:
			if voters--; voters == 0 {
				return nil, err
			}
		case <-r.Changed:
			return nil, nil
		case <-ctx.Done():
			return nil, nil
		}
	}
}

// KeysAt returns the keys that any connected member of the main cluster still shows changed at a version.
// It reports false if there were too many to remember.
func (t *Tier) KeysAt(ctx context.Context, v versioner.Version) (keys []string, all bool, _ error) {
	for _, m := range t.stores[""].Roster().Listed {
		s, _ := m.Session()
		if s == nil || s.Position() < v {
			continue
		}
		revision, coverage := s.Lookup(v)
		if coverage != feed.Covered {
			replayed, err := s.Source.Replay(ctx, v, s.Position())
			if _, tooOld := errors.AsType[cause.Gap](err); err != nil && !tooOld && m.Voting {
				return nil, false, err
			}
			revision = replayed.Revision
		}
		shown, all := revision.Keys()
		if !all {
			return nil, false, nil
		}
		keys = append(keys, shown...)
	}
	slices.Sort(keys)
	return slices.Compact(keys), true, nil
}
