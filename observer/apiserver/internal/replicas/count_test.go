package replicas

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

const front = "192.0.2.100:6443"

var readAt = time.Date(2026, 3, 1, 9, 30, 0, 0, time.UTC)

// own is the address that the nth replica advertises, where it has answered.
func own(from origin, n int) addressFacts {
	host := fmt.Sprintf("192.0.2.%d:6443", n)
	return leadingTo(from, host, wire.Process{Advertised: host, Started: int64(n)})
}

// hosted is the nth of the replicas that all advertise one name.
func hosted(n int) wire.Process {
	return wire.Process{Advertised: "api.example:443", Started: int64(n)}
}

// leadingTo is an address at which a search has found only that process.
func leadingTo(from origin, host string, p wire.Process) addressFacts {
	return addressFacts{
		url: &url.URL{Scheme: "https", Host: host}, origin: from, last: p, connected: p.Advertised != "",
		replica: Replica{Process: p, Tried: true}, search: searchFacts{settled: true},
	}
}

func silent(from origin, host string) addressFacts { return leadingTo(from, host, wire.Process{}) }

func leases(live, lapsed int) leaseFacts {
	aged := func(age time.Duration, n int) []wire.IdentityLease {
		return slices.Repeat([]wire.IdentityLease{{Renewed: readAt.Add(-age), Age: age}}, n)
	}
	return leaseFacts{all: append(aged(5*time.Second, live), aged(time.Minute, lapsed)...), known: true}
}

// cluster has a seed and an EndpointSlice, unless its addresses are named.
func cluster(l leaseFacts, addresses ...addressFacts) facts {
	f := facts{leases: l, addresses: addresses}
	for _, a := range addresses {
		if a.origin == listed {
			f.seed, f.slice.lastRead.State = &url.URL{Scheme: "https", Host: front}, tier.StateObserved
			f.slice.Addresses = append(f.slice.Addresses, a.url.Host)
		}
	}
	return f
}

// balanced has that many replicas behind one balancer, which is its first address.
func balanced(from origin, reached int, l leaseFacts, others ...addressFacts) facts {
	a := leadingTo(from, front, hosted(1))
	a.balancer = true
	f := cluster(l, append([]addressFacts{a}, others...)...)
	for n := range reached {
		f.backends = append(f.backends, backendFacts{Replica: Replica{Process: hosted(n + 1)}, connected: true})
	}
	return f
}

func (f facts) but(change func(*facts)) facts {
	change(&f)
	return f
}

func TestWhoCounts(t *testing.T) {
	two := func(l leaseFacts, others ...addressFacts) facts {
		return cluster(l, append([]addressFacts{own(listed, 1), own(listed, 2)}, others...)...)
	}
	private, cutOff := silent(listed, "198.51.100.1:6443"), errors.New("cut off")
	for name, test := range map[string]struct {
		facts              facts
		members, unreached int
		unknown, warning   *cause.Cause
		counted            bool
	}{
		"listed replicas":             {facts: two(leases(2, 0)), members: 2},
		"a listed one that is silent": {facts: two(leases(3, 0), private), members: 3},
		"a named subset":              {facts: cluster(leases(3, 0), own(named, 1), own(named, 2)), members: 2},
		"nothing listed yet":          {facts: facts{seed: &url.URL{Host: front}}, unknown: cause.ReplicasUnknown},
		"Leases not read yet":         {facts: two(leaseFacts{}), members: 2, unknown: cause.BeingCounted},
		"a Lease left over":           {facts: two(leases(2, 1)), members: 2, warning: cause.LeasesLeftOver(3, 2)},
		"a Lease left over, with a minimum": {
			facts: two(leases(2, 1)).but(func(f *facts) { f.minimum = 2 }), members: 2,
		},
		"an EndpointSlice that cannot be read again": {
			facts:   two(leases(2, 0)).but(func(f *facts) { f.slice.lastRead.State = tier.StateUnreachable }),
			members: 2, warning: cause.ListNotRead,
		},
		"no right to the cluster's uid": {
			facts: two(leases(2, 0)).but(func(f *facts) { f.clusterUnknown = true }), members: 2, warning: cause.ClusterUnknown,
		},

		"a Lease's address that is being tried": {
			facts:   two(leases(2, 1), silent(hinted, "192.0.2.3:6443")).but(func(f *facts) { f.addresses[2].awaited = true }),
			members: 2, unknown: cause.BeingCounted, warning: cause.LeasesLeftOver(3, 2),
		},
		"a Lease's address that shows another replica": {
			facts: two(leases(2, 1), own(hinted, 3)).but(func(f *facts) { f.addresses[2].distinct = true }), members: 3,
		},

		"all behind a balancer":  {facts: balanced(listed, 3, leases(3, 0)), members: 3, counted: true},
		"one out of rotation":    {facts: balanced(named, 2, leases(3, 0)), members: 2, unreached: 1},
		"one lapsed, not found":  {facts: balanced(listed, 2, leases(2, 1)), members: 2, warning: cause.LapsedNotFound},
		"two that share a Lease": {facts: balanced(listed, 3, leases(2, 0)), members: 3},
		"no Leases":              {facts: balanced(listed, 2, leases(0, 0)), members: 2, warning: cause.NoLeases},
		"no right to the Leases": {
			facts: balanced(listed, 2, leaseFacts{known: true, refused: true}), members: 2, warning: cause.MayNotCount,
		},
		"Leases that cannot be read again": {
			facts:   balanced(listed, 2, leases(2, 0)).but(func(f *facts) { f.leases.fault = cutOff }),
			members: 2, warning: cause.LeasesNotRead,
		},
		"a search under way": {
			facts:   balanced(listed, 3, leases(3, 0)).but(func(f *facts) { f.addresses[0].search.settled = false }),
			members: 3, unknown: cause.BeingCounted, counted: true,
		},
		"one that has its own address too": {
			facts: balanced(named, 3, leases(3, 0), leadingTo(named, "192.0.2.1:6443", hosted(1))), members: 3, counted: true,
		},

		"the only entry shows one of three": {
			facts: cluster(leases(3, 0), leadingTo(listed, front, hosted(1))), members: 1, unreached: 2,
		},
		"the only entry, just after the others left": {
			facts:   cluster(leases(3, 0), own(listed, 1)).but(func(f *facts) { f.slice.Changed = readAt }),
			members: 1, warning: cause.LeasesLeftOver(3, 1),
		},
		"the only entry, without start times": {
			facts: cluster(leases(3, 0), leadingTo(listed, front, hosted(0))), members: 1, warning: cause.MayNotTellApart,
		},
		"a named address shows one of three": {
			facts: cluster(leases(3, 0), leadingTo(named, front, hosted(1))), members: 1, warning: cause.OnlySome(1, 3),
		},

		"the kubeconfig's server as a balancer": {facts: balanced(fallback, 3, leases(3, 0), private), members: 3, counted: true},
		"the kubeconfig's server, not yet tried": {
			facts:   cluster(leases(1, 0), private, silent(fallback, front)).but(func(f *facts) { f.addresses[1].replica.Tried = false }),
			members: 1, unknown: cause.BeingCounted,
		},
		"the kubeconfig's server balances requests": {
			facts: cluster(leases(1, 0), private, leadingTo(fallback, front, hosted(1))).
				but(func(f *facts) { f.addresses[1].perRequest = true }),
			members: 1, warning: cause.SeedBalancesRequests,
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := test.facts.count()
			unreached := countFunc(got.Absent, func(a Absent) bool { return a.Why.State == tier.StateUnreachable })
			if len(got.Replicas) != test.members || unreached != test.unreached {
				t.Errorf("%d members and %d unreached, want %d and %d", len(got.Replicas), unreached, test.members, test.unreached)
			}
			if got.Unknown != test.unknown || got.Unknown != nil && len(got.Absent) == 0 || got.Counted != test.counted {
				t.Errorf("unknown: %q, with %d absent; counted: %t", got.Unknown, len(got.Absent), got.Counted)
			}
			var want warnings
			if want.addIf(test.warning != nil, test.warning); !slices.EqualFunc(got.Warnings, want, (*cause.Cause).Equal) {
				t.Errorf("the warnings are %q, want %q", got.Warnings, want)
			}
		})
	}
}

func TestTheKubeconfigsServerStandsInOnlyForASingleReplica(t *testing.T) {
	for live, want := range map[int]wire.Process{1: hosted(1), 2: {}} {
		f := cluster(leases(live, 0), silent(listed, "198.51.100.1:6443"), leadingTo(fallback, front, hosted(1)))
		if got := f.count().Replicas; len(got) != 1 || got[0].Process != want {
			t.Errorf("with %d Leases, the members are %+v", live, got)
		}
	}
}

func TestDialsNeeded(t *testing.T) {
	for name, test := range map[string]struct {
		facts facts
		want  int
	}{
		"a replica's own address":      {cluster(leases(2, 1), own(listed, 1), own(listed, 2)), 0},
		"a lone address, one Lease":    {cluster(leases(1, 0), leadingTo(named, front, hosted(1))), sampleDials},
		"a lone address, two Leases":   {cluster(leases(2, 0), leadingTo(named, front, hosted(1))), 17},
		"replicas that look alike":     {cluster(leases(2, 0), leadingTo(named, front, hosted(0))), 0},
		"every Lease accounted for":    {balanced(named, 3, leases(3, 0)), 0},
		"a lapsed Lease":               {balanced(named, 2, leases(2, 1)), 29},
		"more replicas than Leases":    {balanced(named, 2, leases(1, 0)), 29},
		"no Leases":                    {balanced(named, 2, leases(0, 0)), 29},
		"short of the minimum":         {balanced(named, 2, leases(2, 0)).but(func(f *facts) { f.minimum = 3 }), 29},
		"a new Lease":                  {balanced(named, 2, leases(2, 0)).but(func(f *facts) { f.addresses[0].search.newLease = true }), 29},
		"a dead replica takes a share": {balanced(named, 2, leases(3, 0)).but(func(f *facts) { f.addresses[0].search.hadFailure = true }), 41},
	} {
		if got := test.facts.dialsNeeded(test.facts.addresses[0]); got != test.want {
			t.Errorf("%s: %d dials, want %d", name, got, test.want)
		}
	}
}
