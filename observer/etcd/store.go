package etcd

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/membership"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/wire"
)

var (
	leases     = tier.Resource{Group: "coordination.k8s.io", Plural: "leases", Namespaced: true}
	namespaces = tier.Resource{Plural: "namespaces"}
)

// awaitOthers is how long one voter's word that it lacks a sample waits for that of the others.
const awaitOthers = 500 * time.Millisecond

// lookup is a search for a sample, under its key, on one member.
type lookup func(ctx context.Context, c *wire.Conn, key string) (tier.Holding, error)

// Holds is part of tier.Store. The Lease decides, and the namespace where that cannot.
func (t *Tier) Holds(ctx context.Context, sample tier.StoreSample) (tier.Holding, error) {
	ctx, cancel := context.WithCancel(ctx)
	var byNamespace tier.Holding
	var namespaceErr error
	done := make(chan struct{})
	defer func() { cancel(); <-done }()
	go func() {
		defer close(done)
		system := tier.Claim{Resolved: namespaces, Name: "kube-system"}
		byNamespace, namespaceErr = t.lookUp(ctx, system, withUID(sample.ClusterUID))
	}()
	if lease := sample.Lease; lease.Version != 0 {
		object := tier.Claim{Resolved: leases, Namespace: "kube-system", Name: lease.Name}
		held, err := t.lookUp(ctx, object, renewed(lease))
		// A Lease that is kept in another etcd says nothing for the main one.
		if err != nil || held == tier.Lacks || held == tier.Holds && t.storeOf(object) == t.stores[""] {
			return held, err
		}
	}
	<-done
	return byNamespace, namespaceErr
}

// lookUp takes any voter's word that it holds an object. One that lacks it may have diverged, so all are heard then.
func (t *Tier) lookUp(ctx context.Context, object tier.Claim, find lookup) (tier.Holding, error) {
	st := t.storeOf(object)
	for ctx.Err() == nil {
		roster := st.Roster()
		if held, answered := askVoters(ctx, roster, st.claimOf(object).Key, find); answered {
			return held, nil
		}
		select {
		case <-roster.Changed:
		case <-ctx.Done():
		}
	}
	return tier.CannotTell, cause.NobodyCurrent
}

// askVoters returns the best answer. Each voter gets one try, on its first session.
func askVoters(ctx context.Context, r *membership.Roster, key string, find lookup) (held tier.Holding, answered bool) {
	ctx, cancel := r.WhileCurrent(ctx)
	defer cancel()
	othersLate := time.AfterFunc(time.Hour, cancel)
	defer othersLate.Stop()
	answers := slices.Concat(async.Map(r.Listed, func(m *membership.Member) []tier.Holding {
		if !m.Voting || r.Unknown != nil {
			return nil
		}
		s, _ := m.AwaitSession(ctx)
		if s == nil {
			return nil
		}
		held, err := find(ctx, s.Source.Conn, key)
		if err != nil && wire.EvidenceOf(err).State != tier.StateDenied {
			return nil
		}
		if held != tier.Lacks {
			cancel()
		}
		othersLate.Reset(awaitOthers)
		return []tier.Holding{held}
	})...)
	if len(answers) == 0 {
		return tier.CannotTell, false
	}
	held = slices.Max(answers)
	return held, held == tier.Holds || !async.Closed(r.Changed)
}

// withUID looks for an object that is never deleted. Without its uid, only its absence tells anything.
func withUID(uid string) lookup {
	return func(ctx context.Context, c *wire.Conn, key string) (tier.Holding, error) {
		kv, err := c.CurrentKey(ctx, key, 0)
		switch {
		case err != nil || kv != nil && (uid == "" || encrypted(kv)):
			return tier.CannotTell, err
		case kv != nil && bytes.Contains(kv.Value, []byte(uid)):
			return tier.Holds, nil
		}
		return tier.Lacks, nil
	}
}

// renewed looks for a Lease as of its renewal.
func renewed(lease tier.Renewal) lookup {
	return func(ctx context.Context, c *wire.Conn, key string) (tier.Holding, error) {
		kv, err := c.CurrentKey(ctx, key, lease.Version)
		switch {
		case errors.Is(err, cause.Compacted):
			// Either the replica's cache is stale, or this store is another that has got further.
			if kv, err = c.CurrentKey(ctx, key, 0); kv == nil || kv.ModRevision > int64(lease.Version) {
				return tier.CannotTell, err
			}
		case err != nil && !errors.Is(err, wire.ErrFuture):
			return tier.CannotTell, err
		}
		if kv.GetModRevision() == int64(lease.Version) && mayBe(lease, kv.Value) {
			return tier.Holds, nil
		}
		// With none at all, the Leases may be in another etcd, by an override that we were not told of.
		others := wire.SpanUnder(strings.TrimSuffix(key, lease.Name))
		others.Limit = 1
		if page, err := c.LocalPage(ctx, others, 0); page.Count == 0 {
			return tier.CannotTell, err
		}
		return tier.Lacks, nil
	}
}

// mayBe looks into a stored Lease, since two copies of a store can renew the same one at the same revision.
func mayBe(lease tier.Renewal, stored []byte) bool {
	if !bytes.HasPrefix(stored, []byte("k8s\x00")) {
		return true // It is encrypted, or not in protobuf.
	}
	timestamp := binary.AppendUvarint([]byte{1 << 3}, uint64(lease.Time.Unix()))
	timestamp = binary.AppendUvarint(append(timestamp, 2<<3), uint64(lease.Time.Nanosecond()))
	return bytes.Contains(stored, timestamp)
}

func encrypted(kv *mvccpb.KeyValue) bool { return bytes.HasPrefix(kv.GetValue(), []byte("k8s:enc:")) }
