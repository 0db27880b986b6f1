package apiserver_test

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/apiserver"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicatest"
)

// The tests of the scripted_ files need no kube-apiserver. They run on synctest's clock, so a sleep takes no time.

const (
	// ample outlasts every fallback of the tier, so that a timeout means that no proof was found.
	ample = 15 * time.Second

	yes, timeout, unavailable = observer.VerdictObserved, observer.VerdictTimeout, observer.VerdictUnavailable
	unreachable, duplicate    = observer.StateUnreachable, observer.StateDuplicate
)

type faults = replicatest.Faults

var heldConfigMaps = faults{Held: []string{"configmaps"}}

// script is a test with three scripted replicas. Unless it says otherwise, it asks the first two.
type script struct {
	*testing.T
	*replicatest.Cluster
	a, b, c *replicatest.Replica
}

func scripted(t *testing.T, test func(*script)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c := replicatest.New(t, 3)
		test(&script{t, c, c.Replicas[0], c.Replicas[1], c.Replicas[2]})
	})
}

func (s *script) config(resources ...string) apiserver.Config {
	return apiserver.Config{REST: s.REST(), Replicas: []string{s.a.Addr, s.b.Addr}, Resources: resources}
}

// gate returns a gate whose service has had the time to connect.
func (s *script) gate(cfg apiserver.Config) *gate {
	g := newGate(s.T, cfg)
	g.giveUp = ample
	time.Sleep(time.Second)
	return g
}

func (s *script) put(name string) observer.Claim { return s.Put("configmaps", "default", name) }

// putSecret moves etcd on, and leaves ConfigMaps quiet.
func (s *script) putSecret() observer.Claim { return s.Put("secrets", "default", "secret") }

// meanwhile runs do a second into the questions that ask puts, when a healthy replica has answered.
func meanwhile(do, ask func()) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() {
		time.Sleep(time.Second)
		do()
	})
	ask()
}

func forbid(verb, resource string) func(string, string, string) bool {
	return func(v, r, _ string) bool { return v == verb && r == resource }
}

func twice(state observer.State) []observer.State { return slices.Repeat([]observer.State{state}, 2) }
