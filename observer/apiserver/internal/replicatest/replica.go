package replicatest

import (
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/versioner"
)

// Faults is how a replica differs from a healthy one.
type Faults struct {
	// Held names the resources whose caches get nothing from etcd until the fault ends.
	Held []string
	// MissesEvents makes the caches skip events for good, and still move on.
	MissesEvents bool
	// CutOff holds every cache, blocks every read from etcd, and fails /readyz.
	CutOff bool
	// Unready fails /readyz, and nothing else.
	Unready bool
	// Silent holds back every byte, and closes no connection.
	Silent bool
	// Down closes the connections and refuses new ones. The caches stay, as behind a firewall.
	Down bool
	// OtherCluster gives the namespace kube-system another uid. That, like OtherStore, gives it other renewals of the Leases.
	OtherCluster, OtherStore bool
	// NoPull leaves a quiet cache at its last event, as before Kubernetes 1.31.
	NoPull bool
	// NoCache sends its lists to etcd, as with --watch-cache=false.
	NoCache bool
	// PagesCache honours the limit of a list from version 0, as the API allows and no release up to 1.37 does.
	PagesCache bool
	// Compacts has the version of a list compacted before each further page.
	Compacts bool
	// Unserved names a resource that it does not serve.
	Unserved string
	// Refuses names a resource that it alone forbids, as when its roles are stale.
	Refuses string
	// ShowsCaches names those that its metrics have.
	ShowsCaches []string
	// SlowDiscovery delays its list of groups.
	SlowDiscovery time.Duration
	// GoAways is how many of the next requests are answered with a GOAWAY.
	GoAways int
	// NoLease leaves it without an identity Lease.
	NoLease bool
	// Draining says that it is shutting down. With NoLease, it is of a release that deletes its Lease then.
	Draining bool
	// MaxStreams is the HTTP/2 stream limit of new connections. Zero means 100.
	MaxStreams int
}

// Replica is one scripted kube-apiserver.
type Replica struct {
	// Addr is the host:port that it advertises.
	Addr string
	// Hostname, if set, is advertised instead. PeerAddr is what its Lease gives as its address. Set them before it is dialled.
	Hostname, PeerAddr string

	// started tells its processes apart. It has renewed its Lease since then, and until silenced if that is set.
	started, silenced time.Time
	// name is its hostname: cp1, cp2 and so on. created is when its Lease was.
	name    string
	created time.Time

	cluster *Cluster
	faults  Faults
	caches  map[string]*cache
	links   map[*link]bool
}

type cache struct {
	store
	// built is where its history begins.
	built versioner.Version
}

// Set replaces the replica's faults.
func (r *Replica) Set(faults Faults) {
	r.cluster.change(func() {
		r.faults = faults
		if !faults.Down && !faults.CutOff && !faults.Silent {
			r.silenced = time.Time{}
		} else if r.silenced.IsZero() {
			r.silenced = time.Now()
		}
	})
	if faults.Down {
		r.Disconnect()
	}
}

// Rebuild fills the caches anew from etcd, with no history. Their watches end cleanly, and connections stay.
func (r *Replica) Rebuild() {
	c := r.cluster
	c.change(func() {
		r.caches = map[string]*cache{}
		for _, resource := range resources {
			r.caches[resource.Name] = &cache{c.etcd.at(c.etcd.version), c.etcd.version}
		}
	})
}

// Restart closes the connections, rebuilds the caches and ends all faults.
func (r *Replica) Restart() {
	r.Set(Faults{Down: true})
	r.Rebuild()
	r.StartAt(time.Now())
	r.Set(Faults{})
}

// StartAt sets the start that its process shows.
func (r *Replica) StartAt(t time.Time) { r.cluster.change(func() { r.started = t }) }

func (r *Replica) takeGoAway() bool {
	r.cluster.mu.Lock()
	defer r.cluster.mu.Unlock()
	r.faults.GoAways--
	return r.faults.GoAways >= 0
}

// held and follow need the cluster's mutex.
func (r *Replica) held(resource string) bool {
	return r.faults.CutOff || slices.Contains(r.faults.Held, resource)
}

// follow gives each cache the events past its version. One that is ahead of etcd gets none until etcd passes it.
func (r *Replica) follow() {
	for resource, cache := range r.caches {
		for _, e := range r.cluster.etcd.after(cache.version) {
			if e.resource != resource || r.held(resource) {
				continue
			}
			cache.version = e.version
			if !r.faults.MissesEvents {
				cache.events = append(cache.events, e)
			}
		}
	}
}
