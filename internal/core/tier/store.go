package tier

import (
	"context"
	"time"

	"github.com/rvobserver/rvobserver/versioner"
)

// Store is an etcd as one party reaches it: the etcd tier, or one replica.
// Two are the same store if one holds what was lately written to the other.
type Store interface {
	// Holds looks for a sample in etcd itself, and not in a cache.
	Holds(ctx context.Context, s StoreSample) (Holding, error)
}

// ReplicaStore is the etcd that one connection to a replica leads to.
type ReplicaStore interface {
	Store
	Sample() StoreSample
	// Broken is closed when the connection ends. The next process may use another etcd.
	Broken() <-chan struct{}
}

// StoreOpener is the part of an APIServerBackend that shows which etcd each replica uses.
type StoreOpener interface {
	// OpenStore takes a sample from a member of the roster. It fails for one that stands for no replica.
	OpenStore(ctx context.Context, replica Identity) (ReplicaStore, error)
}

// StoreSample tells one etcd from another. A field is zero if we may not read it.
type StoreSample struct {
	// ClusterUID is that of the namespace kube-system. Copies of one snapshot share it.
	ClusterUID string
	// Voted says that its tier holds that uid against the other replicas', which it does not for a sampled route.
	Voted bool
	// Lease is the newest renewal of an identity Lease, which no copy from before it has.
	Lease Renewal
}

// Renewal is one write of a Lease in kube-system.
type Renewal struct {
	Name    string
	Version versioner.Version
	Time    time.Time
}

// Holding is what a Store says of a sample.
type Holding int

// The answers, the worst first.
const (
	Lacks      Holding = iota
	CannotTell         // we may not read it, or it is compacted
	Holds
)
