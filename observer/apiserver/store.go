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
	for {
		view := t.replicas.View()
		rows := t.rows(view)
		for _, r := range rows {
			if r.identity.Endpoint == who.Endpoint && r.identity.Instance == who.Instance {
				return replicas.Ask(ctx, r.host, openStore)
			}
		}
		if len(rows) > 0 {
			return nil, cause.Silent
		}
		// Until discovery has answered, the kubeconfig's server stands in the roster, and may be a replica's own address.
		select {
		case <-view.Replaced:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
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
