package replicas

import (
	"fmt"
	"net/url"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	front         = "192.0.2.100:6443"
	live, overdue = 5 * time.Second, 20 * time.Second
	lapsed        = time.Minute
)

var readAt = time.Date(2026, 3, 1, 9, 30, 0, 0, time.UTC)

func addressOf(n int) string { return fmt.Sprintf("192.0.2.%d:6443", n) }

// own is the address that the nth replica advertises, where it has answered.
func own(from origin, n int) addressFacts {
	return leadingTo(from, addressOf(n), wire.Process{Advertised: addressOf(n), Started: int64(n)})
}

// hosted is the nth of the replicas that all advertise one name.
func hosted(n int) wire.Process {
	return wire.Process{Advertised: "api.example:443", Started: int64(n)}
}

// leadingTo is an address at which a search has found only that process.
func leadingTo(from origin, host string, p wire.Process) addressFacts {
	u := &url.URL{Scheme: "https", Host: host}
	return addressFacts{
		url: u, origin: from, last: p, connected: p.Advertised != "", search: searchFacts{settled: true},
		replica: Replica{Host: &Host{Address: wire.Address{URL: u}}, Process: p, Tried: true},
	}
}

func silent(from origin, host string) addressFacts { return leadingTo(from, host, wire.Process{}) }

// leases are those of cp1, cp2 and so on, of those ages. All were made a day ago.
func leases(ages ...time.Duration) leaseFacts {
	l := leaseFacts{known: true}
	for i, age := range ages {
		l.all = append(l.all, wire.IdentityLease{
			Hostname: fmt.Sprint("cp", i+1), Created: readAt.Add(-24 * time.Hour), Renewed: readAt.Add(-age), Age: age,
			Version: versioner.Version(1000 - age.Seconds()),
		})
	}
	return l
}

// cluster has a seed and an EndpointSlice that has just changed, unless its addresses are named. Its past is compacted.
func cluster(l leaseFacts, addresses ...addressFacts) facts {
	f := facts{leases: l, addresses: addresses}
	f.slice.lastRead.State, f.slice.past = tier.StateObserved, map[versioner.Version]wire.List{}
	f.slice.Version, f.slice.Changed = 1000, readAt
	f.slice.past[999] = wire.List{}
	for _, a := range addresses {
		if a.origin == listed {
			f.seed, f.slice.Addresses = &url.URL{Scheme: "https", Host: front}, append(f.slice.Addresses, a.url.Host)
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
		host := &Host{Address: wire.Address{URL: a.url}, Instance: hosted(n + 1).Name()}
		f.backends = append(f.backends, backendFacts{Replica: Replica{Host: host, Process: hosted(n + 1)}, connected: true})
	}
	return f
}

func (f facts) but(changes ...func(*facts)) facts {
	for _, change := range changes {
		change(&f)
	}
	return f
}

// twoOfThree lists two replicas. The Lease of the third has that age.
func twoOfThree(age time.Duration) facts {
	return cluster(leases(live, live, age), own(listed, 1), own(listed, 2))
}

// These change the facts about the third replica.

func annotated(address string) func(*facts) {
	return func(f *facts) { f.leases.all[2].Address = address }
}

func wasListed(numbers ...int) func(*facts) {
	return func(f *facts) {
		past := wire.List{Version: 2}
		for _, n := range numbers {
			past.Addresses = append(past.Addresses, addressOf(n))
		}
		f.slice.past[999] = past
	}
}

func nodes(numbers ...int) func(*facts) {
	return func(f *facts) {
		for _, n := range numbers {
			name := fmt.Sprint("cp", n)
			f.leases.nodes = append(f.leases.nodes, wire.Node{Name: name, Hostnames: []string{name}, IPs: []string{fmt.Sprint("192.0.2.", n)}})
		}
	}
}

func dialled(outcome func(*addressFacts)) func(*facts) {
	return func(f *facts) {
		a := silent(hinted, addressOf(3))
		outcome(&a)
		f.addresses = append(f.addresses, a)
	}
}

var (
	refuses  = dialled(func(a *addressFacts) { a.replica.Fault = syscall.ECONNREFUSED })
	isSilent = dialled(func(*addressFacts) {})
	isTried  = dialled(func(a *addressFacts) { a.awaited = true })
	hangs    = dialled(func(a *addressFacts) { a.accepted = true })
	answers  = dialled(func(a *addressFacts) { *a = own(hinted, 3); a.distinct = true })
)

func madeAgo(n int, ago time.Duration) func(*facts) {
	return func(f *facts) { f.leases.all[n-1].Created = readAt.Add(-ago) }
}

func minimum(n int) func(*facts) { return func(f *facts) { f.minimum = n } }

// describe is the number of members, and then "-NAME" for each unreached replica and "~NAME" for each stopped one.
func describe(c Count) string {
	switch {
	case c.Unknown != nil:
		return "unknown"
	case c.Uncounted != nil:
		return fmt.Sprintf("sample %s: %s", c.Routes[0].URL.Host, c.Uncounted)
	}
	text := fmt.Sprint(len(c.Replicas))
	for _, a := range c.Absent {
		text += " -" + a.Name
	}
	for _, a := range c.Stopped {
		text += " ~" + a.Name
	}
	return text
}

func TestWhoCounts(t *testing.T) {
	three, private := addressOf(3), silent(listed, "198.51.100.1:6443")
	refused := leaseFacts{known: true, refused: true}
	sample := func(why *cause.Cause) string { return "sample " + front + ": " + why.Error() }
	for name, test := range map[string]struct {
		facts facts
		want  string
	}{
		"listed replicas":              {cluster(leases(live, live), own(listed, 1), own(listed, 2)), "2"},
		"a listed one that is silent":  {cluster(leases(live, live), own(listed, 1), private), "2"},
		"a listed one that is cut off": {cluster(leases(live, lapsed), own(listed, 1), own(listed, 2)), "2"},
		"nothing listed yet":           {facts{seed: &url.URL{Host: front}}, "unknown"},
		"Leases not read yet":          {cluster(leaseFacts{}, own(listed, 1), own(listed, 2)), "unknown"},
		"Leases that cannot be read again": {
			balanced(listed, 2, leases(live, live)).but(func(f *facts) { f.leases.fault, f.leases.outdated = syscall.EIO, true }), "unknown",
		},

		"its address answers":            {twoOfThree(lapsed).but(annotated(three), answers), "3"},
		"its address is being tried":     {twoOfThree(lapsed).but(annotated(three), isTried), "unknown"},
		"its address is yet to be tried": {twoOfThree(lapsed).but(annotated(three)), "unknown"},
		"its address accepts and hangs":  {twoOfThree(lapsed).but(annotated(three), hangs), "2 -cp3"},
		"its address refuses":            {twoOfThree(live+1).but(annotated(three), refuses), "2"},
		"silent, and lapsed":             {twoOfThree(lapsed).but(wasListed(1, 2, 3), isSilent), "2"},
		"silent, and live":               {twoOfThree(overdue).but(annotated(three), isSilent), "2 -cp3"},
		"its address is on loopback":     {twoOfThree(lapsed).but(annotated("127.0.0.1:6443")), "2 -cp3"},
		"another has its address now":    {twoOfThree(overdue).but(annotated(addressOf(2)), func(f *facts) { f.leases.all[1].Address = addressOf(2) }), "2"},
		"it left the list itself":        {twoOfThree(overdue).but(wasListed(1, 2)), "2"},
		"it is unlisted, and renews":     {twoOfThree(live + time.Second).but(wasListed(1, 2)), "2 -(unreached)"},
		"the earlier list is unread":     {twoOfThree(lapsed).but(func(f *facts) { clear(f.slice.past) }), "unknown"},
		"Leases in an etcd of their own": {twoOfThree(lapsed).but(func(f *facts) { f.leases.all[2].Version = 5000 }), "2 -cp3"},

		"listed after its only renewal": {
			twoOfThree(lapsed).but(func(f *facts) {
				f.slice.past[999] = wire.List{Version: 990, Addresses: []string{three}}
				f.slice.past[989] = wire.List{Version: 2, Addresses: f.slice.Addresses}
			}, hangs), "2 -cp3",
		},
		"an address from a past that is cut short": {
			twoOfThree(lapsed).but(func(f *facts) {
				f.slice.past[999], f.slice.past[989] = wire.List{Version: 990, Addresses: []string{three}}, wire.List{}
			}, refuses), "2 -cp3",
		},

		"no address":                  {twoOfThree(lapsed), "2 -cp3"},
		"no address, and a minimum":   {twoOfThree(lapsed).but(minimum(2)), "2"},
		"no address, and a successor": {twoOfThree(lapsed).but(madeAgo(2, lapsed/2)), "2"},
		"a newer Lease from before":   {twoOfThree(lapsed).but(madeAgo(2, 2*lapsed)), "2 -cp3"},
		"all began together":          {twoOfThree(lapsed).but(madeAgo(3, lapsed), madeAgo(2, lapsed-time.Second)), "2 -cp3"},
		"one successor for two": {
			cluster(leases(live, lapsed, 2*lapsed), own(listed, 1)).but(madeAgo(1, lapsed/2)), "1 -cp3",
		},
		"only it has no Node": {twoOfThree(lapsed).but(nodes(1, 2)), "2"},
		"another has no Node": {twoOfThree(lapsed).but(nodes(1)), "2 -cp3"},
		"its Node refuses":    {twoOfThree(lapsed).but(nodes(1, 2, 3), refuses), "2 ~cp3"},
		"a Node without a Lease": {
			cluster(leases(live, live), own(listed, 1), own(listed, 2)).but(nodes(1, 2, 3)), "2 ~cp3",
		},
		"Nodes with other addresses than their replicas": {
			twoOfThree(lapsed).but(nodes(1, 2, 3), refuses, func(f *facts) { f.leases.nodes[0].IPs[0] = "198.51.100.1" }), "2 -cp3",
		},
		"the kubeconfig's server leads to it": {
			twoOfThree(lapsed).but(annotated(three), refuses, func(f *facts) {
				f.addresses = append(f.addresses, leadingTo(fallback, front, own(listed, 3).last))
			}), "3",
		},

		"all behind a balancer":  {balanced(listed, 3, leases(live, live, live)), "3"},
		"one out of rotation":    {balanced(named, 2, leases(live, live, live)), "2 -(unreached)"},
		"one lapsed, not found":  {balanced(listed, 2, leases(live, live, lapsed)), "2"},
		"two that share a Lease": {balanced(listed, 3, leases(live, live)), "3"},
		"one that drains without its Lease": {
			balanced(listed, 2, leases(live, live)).but(func(f *facts) { f.backends[1].leaseless = true }), "2 -(unreached)",
		},
		"a search under way": {
			balanced(listed, 3, leases(live, live, live)).but(func(f *facts) { f.addresses[0].search.settled = false }), "unknown",
		},
		"one that has its own address too": {
			balanced(named, 3, leases(live, live, live), leadingTo(named, addressOf(1), hosted(1))), "3",
		},
		"private addresses that refuse": {
			balanced(fallback, 2, leases(live, live, live+1), silent(listed, three)).
				but(annotated(three), func(f *facts) { f.addresses[1].replica.Fault = syscall.ECONNREFUSED }), "2 -cp3",
		},
		"the kubeconfig's server, not yet tried": {
			cluster(leases(live), private, silent(fallback, front)).but(func(f *facts) { f.addresses[1].replica.Tried = false }), "unknown",
		},

		"a named subset":                 {cluster(leases(live, live, lapsed), own(named, 1), own(named, 2)), "2"},
		"a named subset, without rights": {cluster(refused, own(named, 1)), "1"},
		"a name of a replica's own address": {
			cluster(leases(live, live), leadingTo(named, "cp1.example:6443", own(named, 1).last)).
				but(func(f *facts) { f.addresses[0].peer = addressOf(1) }), "1",
		},
		"a named address shows one of two": {cluster(leases(live, lapsed), leadingTo(named, front, own(named, 1).last)), "1 -cp2"},
		"the user says that it is one": {
			cluster(leases(live, live), leadingTo(named, front, own(named, 1).last)).but(minimum(1)), "1",
		},
		"a named address that all advertise": {
			cluster(leases(live, live), own(named, 100)).but(func(f *facts) { f.slice.Addresses = []string{front} }), "1 -(unreached)",
		},

		"no Leases":               {balanced(listed, 2, leases()), sample(cause.NoLeases)},
		"no right to the Leases":  {cluster(refused, own(listed, 1), own(listed, 2)), sample(cause.Grant(cause.LeaseRight))},
		"no right, and a minimum": {balanced(listed, 2, refused).but(minimum(2)), "2"},
		"no right to the start times": {
			cluster(leases(live, live), leadingTo(listed, front, hosted(0))), sample(cause.Grant(cause.StartRight)),
		},
		"no start times, and one replica": {cluster(leases(live), leadingTo(listed, front, hosted(0))), "1"},
		"the kubeconfig's server balances requests": {
			cluster(leases(live), private, leadingTo(fallback, front, hosted(1))).but(func(f *facts) { f.addresses[1].perRequest = true }),
			sample(cause.RequestBalancer),
		},
	} {
		t.Run(name, func(t *testing.T) {
			if got := describe(test.facts.count()); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestDialsNeeded(t *testing.T) {
	alive := func(n int) leaseFacts { return leases(slices.Repeat([]time.Duration{live}, n)...) }
	for name, test := range map[string]struct {
		facts facts
		want  int
	}{
		"a replica's own address":      {twoOfThree(lapsed), 0},
		"a lone address, one Lease":    {cluster(alive(1), leadingTo(named, front, hosted(1))), sampleDials},
		"a lone address, two Leases":   {cluster(alive(2), leadingTo(named, front, hosted(1))), 17},
		"replicas that look alike":     {cluster(alive(2), leadingTo(named, front, hosted(0))), 0},
		"every Lease accounted for":    {balanced(named, 3, alive(3)), 0},
		"a lapsed Lease":               {balanced(named, 2, leases(live, live, lapsed)), 29},
		"more replicas than Leases":    {balanced(named, 2, alive(1)), 29},
		"short of the minimum":         {balanced(named, 2, alive(2)).but(minimum(3)), 29},
		"a new Lease":                  {balanced(named, 2, alive(2)).but(func(f *facts) { f.addresses[0].search.newLease = true }), 29},
		"a dead replica takes a share": {balanced(named, 2, alive(3)).but(func(f *facts) { f.addresses[0].search.hadFailure = true }), 41},
	} {
		if got := test.facts.dialsNeeded(test.facts.addresses[0]); got != test.want {
			t.Errorf("%s: %d dials, want %d", name, got, test.want)
		}
	}
}
