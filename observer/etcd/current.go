package etcd

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

// canaryLife is when etcd removes a canary's key if we do not get to.
const canaryLife = 2 * time.Minute

// Current is part of observer.Reader. etcd does not know uids.
func (t *Tier) Current(ctx context.Context, c observer.Claim) (versioner.Version, string, error) {
	st := t.storeOf(c)
	key := st.keyOf(c)
	s, err := st.currentSession(ctx, key)
	if err != nil {
		return 0, "", err
	}
	resp, err := s.Source.key(ctx, &pb.RangeRequest{Key: []byte(key), Serializable: true, KeysOnly: true})
	if err != nil || len(resp.Kvs) == 0 {
		return 0, "", plain(err)
	}
	return versioner.Version(resp.Kvs[0].ModRevision), "", nil
}

// Canary writes a leased key of its own under prefix, and returns the claim
// for that write. Calling tidy removes the key; otherwise its lease does.
func (t *Tier) Canary(ctx context.Context, prefix string) (claim observer.Claim, tidy func(context.Context), err error) {
	key := prefix + rand.Text()
	s, err := t.stores[""].currentSession(ctx, key)
	if err != nil {
		return claim, nil, err
	}
	leases := pb.NewLeaseClient(s.Source.grpc)
	lease, err := leases.LeaseGrant(ctx, &pb.LeaseGrantRequest{TTL: int64(canaryLife.Seconds())})
	if err != nil {
		return claim, nil, plain(forbidding(err, grantCanary))
	}
	tidy = func(ctx context.Context) { _, _ = leases.LeaseRevoke(ctx, &pb.LeaseRevokeRequest{ID: lease.ID}) }
	put, err := s.Source.kv.Put(ctx, &pb.PutRequest{Key: []byte(key), Lease: lease.ID})
	if err != nil {
		tidy(ctx)
		return claim, nil, plain(forbidding(err, grantCanary))
	}
	return observer.Claim{Version: versioner.Version(put.Header.Revision), Key: key}, tidy, nil
}

const grantCanary = "grant the user read and write on --canary-prefix"

// currentSession returns the session of the first voter to answer a linearizable read.
func (s *store) currentSession(ctx context.Context, key string) (*session, error) {
	for {
		found, err := s.now.Load().race(ctx, key)
		if found != nil || err != nil {
			return found, err
		}
		if ctx.Err() != nil {
			return nil, errors.New("no etcd member answered a linearizable read")
		}
	}
}

// race returns nothing if ctx ends or the roster changes first, and an error if every voter refuses.
func (r *roster) race(ctx context.Context, key string) (*session, error) {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	found, refused, voters := make(chan *session, 1), make(chan error, len(r.members)), 0
	for _, m := range r.members {
		if !m.Voting || m.link == nil {
			continue
		}
		voters++
		var once sync.Once
		report := func(e observer.Evidence) {
			if e.State == observer.StateDenied {
				once.Do(func() { refused <- fmt.Errorf("%s: %s", m.Name, e.Message) })
			}
		}
		running.Go(func() {
			m.link.feed.Observe(ctx, report, func(ctx context.Context, s *session, report func(observer.Evidence)) {
				if e, wrong := m.impostor(s.Source); wrong {
					report(e)
				} else if persist(ctx, report, func() error { _, err := consistent(ctx, s, key); return err }) {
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
			if voters--; voters == 0 {
				return nil, err
			}
		case <-r.over:
			return nil, nil
		case <-ctx.Done():
			return nil, nil
		}
	}
}
