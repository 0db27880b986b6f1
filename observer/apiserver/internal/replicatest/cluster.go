// Package replicatest scripts kube-apiserver replicas over a store in memory.
//
// They speak TLS and HTTP/2 but open no socket, so they can run inside testing/synctest, where
// a timeout costs nothing. They play only what the apiserver tier asks of a replica. The tests on
// real servers are what shows that kube-apiserver still behaves so.
package replicatest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/versioner"
)

// Cluster is one etcd and the replicas over it. It serves configmaps, secrets, leases and CustomResources.
type Cluster struct {
	Replicas []*Replica

	// mu guards the fields below, and those of the replicas.
	mu sync.Mutex
	// changed is closed and replaced by every change.
	changed chan struct{}
	etcd    store
	uids    int
	routes  map[string]*Balancer
	// lists are the EndpointSlice's versions, the present one last. Those before compacted can no longer be read.
	lists      []endpoints
	compacted  time.Time
	nodes      bool
	aggregated string
	// dials counts the connections that were asked for.
	dials   int
	forbids func(verb, resource, namespace string) bool
}

type event struct {
	what                           tier.EventType
	resource, namespace, name, uid string
	version                        versioner.Version
}

// store is etcd, or one cache.
type store struct {
	events  []event
	version versioner.Version
}

// objects returns the last write of each object that exists and matches.
func (s store) objects(match func(event) bool) []event {
	last := map[string]event{}
	for _, e := range s.events {
		if !match(e) {
			continue
		}
		key := e.namespace + "/" + e.name
		last[key] = e
		if e.what == tier.Deleted {
			delete(last, key)
		}
	}
	return slices.Collect(maps.Values(last))
}

// after returns the events that are newer than v.
func (s store) after(v versioner.Version) []event {
	if i := slices.IndexFunc(s.events, func(e event) bool { return e.version > v }); i >= 0 {
		return s.events[i:]
	}
	return nil
}

// at returns the store as it was at v.
func (s store) at(v versioner.Version) store {
	return store{slices.Clone(s.events[:len(s.events)-len(s.after(v))]), v}
}

// New starts healthy replicas, all listed in the EndpointSlice. They stop with the test.
func New(t testing.TB, replicas int) *Cluster {
	c := &Cluster{changed: make(chan struct{}), etcd: store{version: 100}, routes: map[string]*Balancer{}}
	c.lists = make([]endpoints, 1)
	for i := range replicas {
		r := &Replica{Addr: fmt.Sprintf("192.0.2.%d:6443", i+1), cluster: c, links: map[*link]bool{}, started: time.Now().Add(time.Duration(i)*time.Second - time.Hour)}
		r.Rebuild()
		c.Replicas = append(c.Replicas, r)
		c.Route(r.Addr, r)
		r.name, r.created = fmt.Sprint("cp", i+1), r.started
		c.lists[0].addresses = append(c.lists[0].addresses, r.Addr)
		t.Cleanup(func() { r.Set(Faults{Down: true}) })
	}
	return c
}

// change makes a change, lets the caches follow etcd, and wakes the requests that wait.
func (c *Cluster) change(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
	for _, r := range c.Replicas {
		r.follow()
	}
	close(c.changed)
	c.changed = make(chan struct{})
}

// await reports whether ready, which runs under c.mu, held before ctx ended.
func (c *Cluster) await(ctx context.Context, ready func() bool) bool {
	for {
		c.mu.Lock()
		ok, changed := ready(), c.changed
		c.mu.Unlock()
		if ok {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

// Put creates or updates an object, and returns the claim of that write. resource is the plural.
func (c *Cluster) Put(resource, namespace, name string) tier.Claim {
	return c.write(event{what: tier.Modified, resource: resource, namespace: namespace, name: name})
}

// Delete deletes the object of a claim, and returns the claim of that delete.
func (c *Cluster) Delete(o tier.Claim) tier.Claim {
	deleted := c.write(event{what: tier.Deleted, resource: o.Resource, namespace: o.Namespace, name: o.Name})
	deleted.Expect = tier.ExpectDelete
	return deleted
}

func (c *Cluster) write(e event) tier.Claim {
	c.change(func() {
		if old := c.etcd.objects(selector{e.resource, e.namespace, e.name}.matches); len(old) > 0 {
			e.uid = old[0].uid
		} else {
			c.uids++
			e.what, e.uid = tier.Added, fmt.Sprint("uid-", c.uids)
		}
		c.etcd.version++
		e.version = c.etcd.version
		c.etcd.events = append(c.etcd.events, e)
	})
	return tier.Claim{Version: e.version, Resource: e.resource, Namespace: e.namespace, Name: e.name, UID: e.uid}
}

// Restore takes etcd back to a version. The caches keep the writes that it loses.
func (c *Cluster) Restore(v versioner.Version) { c.change(func() { c.etcd = c.etcd.at(v) }) }

// Route makes an address lead to a replica. One that leads nowhere refuses connections.
func (c *Cluster) Route(address string, to *Replica) {
	b := c.Balance(address)
	if to != nil {
		b.Rotate(to)
	}
}

// Aggregate makes a group that of an aggregated API.
func (c *Cluster) Aggregate(group string) { c.change(func() { c.aggregated = group }) }

// Forbid refuses the requests for resources that the function picks. An empty namespace means all at once.
// The resource of a request for a URL is its path.
func (c *Cluster) Forbid(forbids func(verb, resource, namespace string) bool) {
	c.change(func() { c.forbids = forbids })
}

// ListKeys makes the cluster's etcd a tier.KeyLister.
func (c *Cluster) ListKeys(
	_ context.Context, _ tier.DiffOptions, of tier.Claim, each func(string, versioner.Version),
) (<-chan struct{}, error) {
	c.mu.Lock()
	objects := c.etcd.objects(selector{resource: of.Resolved.Plural, namespace: of.Namespace}.matches)
	c.mu.Unlock()
	for _, o := range objects {
		each(o.namespace+"/"+o.name, o.version)
	}
	return nil, nil
}
