package etcd

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/membership"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/wire"
	"github.com/rvobserver/rvobserver/versioner"
)

// canaryLife is when etcd removes a canary's key if we do not get to.
const canaryLife = 2 * time.Minute

// Current is part of tier.Backend. etcd does not know uids.
func (t *Tier) Current(ctx context.Context, c tier.Claim) (versioner.Version, string, error) {
	st := t.storeOf(c)
	key := st.keyOf(c)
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
	key := st.keyOf(c)
	s, err := st.currentSession(ctx, key)
	if err != nil {
		return false
	}
	kv, err := s.Source.OldestKey(ctx, key)
	return err == nil && kv != nil && kv.CreateRevision <= int64(c.Version) && int64(c.Version) <= kv.ModRevision
}

// Canary writes a leased key of its own under prefix, and returns the claim
// for that write. Calling tidy removes the key; otherwise its lease does.
func (t *Tier) Canary(ctx context.Context, prefix string) (claim tier.Claim, tidy func(context.Context), err error) {
	key := prefix + rand.Text()
	s, err := t.stores[""].currentSession(ctx, key)
	if err != nil {
		return claim, nil, err
	}
	version, tidy, err := s.Source.PutLeased(ctx, key, canaryLife)
	if err != nil {
		return tier.Claim{}, nil, err
	}
	return tier.Claim{Version: version, Key: key}, tidy, nil
}

// currentSession returns the session of the first voter to answer a linearizable read.
func (s *store) currentSession(ctx context.Context, key string) (*session, error) {
	for {
		found, err := firstCurrent(ctx, s.Roster(), key)
		if found != nil || err != nil {
			return found, err
		}
		if ctx.Err() != nil {
			return nil, cause.NobodyCurrent
		}
	}
}

// firstCurrent returns nothing if ctx ends or the roster changes first, and an error if every voter refuses.
func firstCurrent(ctx context.Context, r *membership.Roster, key string) (*session, error) {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	found, refused, voters := make(chan *session, 1), make(chan error, len(r.Listed)), 0
	for _, m := range r.Listed {
		if !m.Voting || !m.Reachable() {
			continue
		}
		voters++
		var once sync.Once
		report := func(e tier.Evidence) {
			if e.State == tier.StateDenied {
				once.Do(func() { refused <- e.Cause.Within("%s: %s", m.Name) })
			}
		}
		running.Go(func() {
			m.Observe(ctx, report, func(ctx context.Context, s *session, report func(tier.Evidence)) {
				if retry(ctx, report, func() error { _, err := membership.Linearizable(ctx, s, key); return err }) {
					select {
					case found <- s:
					default:
					}
				}
			})
		})
	}
	for {
		select {
		case s := <-found:
			return s, nil
		case err := <-refused:
			voters--
			if voters == 0 {
				return nil, err
			}
		case <-r.Changed:
			return nil, nil
		case <-ctx.Done():
			return nil, nil
		}
	}
}
