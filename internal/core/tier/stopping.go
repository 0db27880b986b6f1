package tier

import (
	"context"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/versioner"
)

// Wiring is how the replicas are tied to etcd's members.
type Wiring struct {
	// EtcdServers has the best source first.
	EtcdServers []EtcdServers
	// EtcdNodes holds the names and addresses of the Nodes that have an etcd mirror pod.
	EtcdNodes []string
	// Heard holds the replicas that have answered for themselves, if only that they do not tell.
	// One that does not tell is left out while its mirror pod lags.
	Heard []Identity
	// Broken has a channel for each connection that a replica answered on, and is closed when that ends.
	// The next process may have other flags, and a restart at the same address does not change the roster.
	Broken []<-chan struct{}
}

// EtcdServers is the --etcd-servers of the replica that goes by that name.
type EtcdServers struct {
	Replica string
	URLs    []string
}

// Process is a member as it runs now.
type Process struct {
	Identity
	// Untried says that it is not known to be up only because our first call has yet to end.
	Up, Untried bool
	// Started is by its own clock, and zero if it does not tell.
	Started time.Time
}

// Processes are all the members of a tier.
type Processes struct {
	All []Process
	// Gone holds replicas that have stopped, and that only a left-over Lease still names.
	Gone []Identity
	// Registered says that All would list a member that is down, so that one which it lacks has been removed.
	Registered bool
	// Unknown, if set, says why there may be more members.
	Unknown *cause.Cause
}

// The lock's key in etcd, and its Lease.
const (
	LockKey       = "/rvobserver/lock"
	LockNamespace = "kube-system"
	LockLease     = "rvobserver-lock"
)

// LockStore keeps the lock's record. Each call is one try, and a missing right is a cause with the reason Forbidden.
type LockStore interface {
	// ReadLock makes a consistent read.
	ReadLock(ctx context.Context) (StoredLock, error)
	// SwapLock replaces the record of that version, which is zero for none. A nil record removes it.
	// swapped is false, without an error, if the lock has another version by now.
	SwapLock(ctx context.Context, old versioner.Version, record []byte) (swapped bool, _ error)
}

// StoredLock is the lock as one tier holds it. Its version is zero while the lock is free.
type StoredLock struct {
	Record  []byte
	Version versioner.Version
	// LeaseExists is etcd's word that the apiserver tier holds the lock.
	LeaseExists bool
}
