package replicatest

import (
	"math/rand/v2"
)

// Balancer passes each connection to a replica that it picks at random, with a fixed seed.
type Balancer struct {
	cluster *Cluster
	// The cluster's mutex guards the rest.
	random     *rand.Rand
	rotation   []*Replica
	perRequest bool
	blackHole  bool
	frontProxy bool
}

// Balance puts a balancer at an address. With no replica in rotation, it refuses connections.
func (c *Cluster) Balance(address string, rotation ...*Replica) *Balancer {
	b := &Balancer{cluster: c, random: rand.New(rand.NewPCG(1, 2)), rotation: rotation}
	c.change(func() { c.routes[address] = b })
	return b
}

// Rotate sets the replicas that get new connections. The others keep theirs.
func (b *Balancer) Rotate(rotation ...*Replica) { b.cluster.change(func() { b.rotation = rotation }) }

// PerRequest makes it pick a replica for each request, or stop that.
func (b *Balancer) PerRequest(on bool) { b.cluster.change(func() { b.perRequest = on }) }

// FrontProxy makes it speak HTTP/1.1 alone, and pick a replica for each request.
func (b *Balancer) FrontProxy() { b.cluster.change(func() { b.frontProxy, b.perRequest = true, true }) }

// Seed gives it other picks.
func (b *Balancer) Seed(seed uint64) {
	b.cluster.change(func() { b.random = rand.New(rand.NewPCG(seed, 2)) })
}

// BlackHole makes a dial of it hang, as one of a private address does from outside.
func (b *Balancer) BlackHole() { b.cluster.change(func() { b.blackHole = true }) }

// pick needs the cluster's mutex.
func (b *Balancer) pick() *Replica {
	if b == nil || len(b.rotation) == 0 {
		return nil
	}
	return b.rotation[b.random.IntN(len(b.rotation))]
}

// forRequest returns who answers a request on a connection that has landed on r.
func (b *Balancer) forRequest(r *Replica) *Replica {
	b.cluster.mu.Lock()
	defer b.cluster.mu.Unlock()
	if b.perRequest {
		return b.pick()
	}
	return r
}

// Dials counts the connections that have been asked for, of any address.
func (c *Cluster) Dials() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.dials
}
