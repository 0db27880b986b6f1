package apiserver

import (
	"context"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

// replicaStore is the tier.ReplicaStore of one connection.
type replicaStore struct {
	conn  *wire.Conn
	lease tier.Renewal
}

// OpenStore is part of tier.StoreOpener.
func (t *Tier) OpenStore(ctx context.Context, who tier.Identity) (tier.ReplicaStore, error) {
	view := t.replicas.View()
	for _, r := range view.Replicas {
		if r.Instance == who.Instance && r.URL.String() == who.Endpoint {
			return replicas.Ask(ctx, r.Host, openStore)
		}
	}
	if view.Uncounted != nil {
		return replicas.AskAny(ctx, t.replicas, openStore) // The row stands for whichever replica answers.
	}
	return nil, nil
}

func openStore(conn *wire.Conn, ctx context.Context) (tier.ReplicaStore, error) {
	lease, err := conn.NewestRenewal(ctx)
	return replicaStore{conn, lease}, err
}

func (s replicaStore) Sample() tier.StoreSample {
	return tier.StoreSample{ClusterUID: s.conn.Cluster, Lease: s.lease}
}

func (s replicaStore) Holds(ctx context.Context, sample tier.StoreSample) (tier.Holding, error) {
	return s.conn.HoldsRenewal(ctx, sample.Lease)
}

func (s replicaStore) Broken() <-chan struct{} { return s.conn.Life().Done() }
