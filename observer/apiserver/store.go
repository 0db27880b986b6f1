package apiserver

import (
	"context"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

// replicaStore is the tier.ReplicaStore of one connection.
type replicaStore struct {
	conn   *wire.Conn
	sample tier.StoreSample
}

// OpenStore is part of tier.StoreOpener.
func (t *Tier) OpenStore(ctx context.Context, who tier.Identity) (tier.ReplicaStore, error) {
	// Until discovery has answered, the kubeconfig's server stands in the roster, and may be a replica's own address.
	view := t.replicas.AwaitView(ctx, func(v *replicas.View) bool { return len(v.Replicas)+len(v.Routes) > 0 })
	if view == nil {
		return nil, ctx.Err()
	}
	for _, r := range t.rows(view) {
		if r.identity.Endpoint == who.Endpoint && r.identity.Instance == who.Instance {
			return replicas.Ask(ctx, r.host, openStore)
		}
	}
	return nil, cause.Silent
}

func openStore(conn *wire.Conn, ctx context.Context) (tier.ReplicaStore, error) {
	sample, err := conn.StoreSample(ctx)
	return replicaStore{conn, sample}, err
}

func (s replicaStore) Sample() tier.StoreSample { return s.sample }

func (s replicaStore) Holds(ctx context.Context, sample tier.StoreSample) (tier.Holding, error) {
	return s.conn.HoldsRenewal(ctx, sample.Lease)
}

func (s replicaStore) Broken() <-chan struct{} { return s.conn.Life().Done() }
