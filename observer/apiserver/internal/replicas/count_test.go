package replicas

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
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

func annotated(address string) func(*facts) { return gives(3, address) }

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

// seeded has a seed, and has listed nothing.
func seeded(l leaseFacts, addresses ...addressFacts) facts {
	return facts{seed: &url.URL{Host: front}, leases: l, addresses: addresses}
}

func also(addresses ...addressFacts) func(*facts) {
	return func(f *facts) { f.addresses = append(f.addresses, addresses...) }
}

// gives has the nth Lease give an address.
func gives(n int, address string) func(*facts) {
	return func(f *facts) { f.leases.all[n-1].Address = address }
}

func leasesOutdated(f *facts) { f.leases.fault, f.leases.outdated = syscall.EIO, true }

func listUnread(f *facts) { f.slice.lastRead = tier.Evidence{} }

func listForbidden(f *facts) {
	f.slice.lastRead = wire.Denied(cause.Grant(cause.SliceRight)).Evidence()
}

func untried(a addressFacts) addressFacts {
	a.replica.Tried = false
	return a
}

func failing(a addressFacts, fault error) addressFacts {
	a.replica.Fault = fault
	return a
}

func perRequest(a addressFacts) addressFacts {
	a.perRequest = true
	return a
}

// describe is the number of members, and then "-NAME" for each unreached replica and "~NAME" for each stopped one.
func describe(c Count) string {
	switch {
	case c.Unknown == cause.ReplicasUnknown:
		return strings.TrimSpace("nobody " + string(c.Absent[0].Why.State))
	case c.Unknown != nil && c.Absent[0].Why.State == tier.StateBehind:
		return "unread"
	case c.Unknown != nil:
		return "unknown"
	case c.Uncounted != nil:
		var routes []string
		for _, r := range c.Routes {
			routes = append(routes, r.URL.Host)
		}
		return fmt.Sprintf("sample %s: %s", strings.Join(routes, " "), c.Uncounted)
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
	one, two, alias := addressOf(1), addressOf(2), addressOf(9)
	first, noStart := own(listed, 1).last, func(from origin, n int) addressFacts {
		return leadingTo(from, addressOf(n), wire.Process{Advertised: addressOf(n)})
	}
	sample := func(why *cause.Cause) string { return "sample " + front + ": " + why.Error() }
	for name, test := range map[string]struct {
		facts facts
		want  string
	}{
		"listed replicas":              {cluster(leases(live, live), own(listed, 1), own(listed, 2)), "2"},
		"a listed one that is silent":  {cluster(leases(live, live), own(listed, 1), private), "2"},
		"a listed one that is cut off": {cluster(leases(live, lapsed), own(listed, 1), own(listed, 2)), "2"},
		"nothing listed yet":           {seeded(leaseFacts{}), "nobody"},
		"Leases not read yet":          {cluster(leaseFacts{}, own(listed, 1), own(listed, 2)), "unknown"},
		"Leases that cannot be read again": {
			balanced(listed, 2, leases(live, live)).but(leasesOutdated), "unread",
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

		// Whose Lease is left over.
		"a member holds the oldest Lease": {
			cluster(leases(lapsed, live, overdue), own(listed, 1), own(listed, 2)).but(gives(1, one), annotated(three), isSilent), "2 -cp3",
		},
		"a silent member holds it": {
			cluster(leases(lapsed, live, overdue), silent(listed, one), own(listed, 2)).but(gives(1, one), annotated(three), isSilent), "2 -cp3",
		},
		"a member that advertises its address holds it": {
			cluster(leases(lapsed, live), leadingTo(named, front, first)).but(gives(1, one)), "1 -(unreached)",
		},
		"a Lease gives the balancer's address": {balanced(listed, 2, leases(live, live+1, lapsed)).but(annotated(front)), "2"},
		"two listed ones that are silent":      {cluster(leases(live, live), silent(listed, one), private), "2"},
		"two ways to one of two": {
			cluster(leases(live, live), leadingTo(named, front, hosted(1)), leadingTo(named, alias, hosted(1))), "2 -(unreached)",
		},

		// Where its replica may be.
		"the list is unread":                                     {twoOfThree(lapsed).but(listUnread), "unknown"},
		"there was no list before":                               {twoOfThree(lapsed).but(func(f *facts) { f.slice.past[999], f.leases.all[2].Version = wire.List{Version: 1}, 0 }), "2"},
		"a member advertises it now":                             {cluster(leases(live, lapsed), leadingTo(named, front, first)).but(gives(1, one), gives(2, one)), "1"},
		"it is the kubeconfig's server, not yet tried as a hint": {twoOfThree(lapsed).but(annotated(three), also(silent(fallback, three))), "unknown"},
		"its address leads to a member": {
			twoOfThree(lapsed).but(annotated(three), dialled(func(a *addressFacts) { *a = leadingTo(hinted, three, first); a.accepted = true })), "2",
		},
		"only the balancer was ever listed": {
			balanced(listed, 2, leases(live, live, lapsed)).
				but(wasListed(100), func(f *facts) { f.addresses[0].accepted, f.addresses[0].connected = true, false }), "2",
		},
		"it refuses, and only a balancer answers": {
			balanced(listed, 2, leases(live, live, live+1)).
				but(annotated(three), refuses, func(f *facts) { f.addresses[0].last.Advertised = front }), "2 -cp3",
		},
		"one of its two addresses refuses": {
			twoOfThree(overdue).but(wasListed(3, 9), refuses, also(silent(hinted, alias))), "2 -(unreached)",
		},
		"it left the list, and other ways lead to a member": {
			twoOfThree(overdue).but(wasListed(1, 2), also(leadingTo(hinted, alias, first), leadingTo(fallback, front, first))), "2",
		},
		"it left a list of which nobody answers": {cluster(leases(live, overdue), silent(listed, one)).but(wasListed(1)), "1 -(unreached)"},
		"it may be behind a listed address": {
			cluster(leases(live, live, overdue), own(listed, 1), leadingTo(listed, front, hosted(2))).but(wasListed(1, 100)), "2 -(unreached)",
		},
		"a balancer is not the only way to it": {
			balanced(fallback, 2, leases(live, live, lapsed), leadingTo(listed, one, hosted(1)), leadingTo(listed, two, hosted(2))), "2 -cp3",
		},
		"the kubeconfig's balancer is the only way to it": {
			balanced(fallback, 2, leases(live, live, lapsed), private).but(func(f *facts) { f.addresses[0].replica = Replica{} }), "2",
		},
		"a lapsed Lease is no successor": {
			cluster(leases(live, lapsed, 3*lapsed), own(listed, 1)).but(madeAgo(2, 2*lapsed)), "1 -cp2 -cp3",
		},
		"a successor stays one while it is cut off": {
			cluster(leases(live, lapsed, 3*lapsed), own(listed, 1), own(listed, 2)).but(madeAgo(2, 2*lapsed)), "2",
		},
		"it is unlisted, and a second late": {twoOfThree(wire.RenewEvery + time.Second).but(wasListed(1, 2)), "2 -(unreached)"},
		"it left the list by a clock that is ahead": {
			twoOfThree(lapsed).but(func(f *facts) { f.slice.Version, f.slice.Changed = 900, readAt.Add(time.Second-lapsed) }), "2",
		},
		"a live Lease needs no successor": {
			cluster(leases(live, overdue, lapsed), own(listed, 1)).but(madeAgo(1, overdue/2)), "1 -(unreached)",
		},

		// The Nodes.
		"its Node has no address":     {twoOfThree(lapsed).but(nodes(1, 2, 3), func(f *facts) { f.leases.nodes[2].IPs = nil }), "2 -cp3"},
		"Nodes, and an empty list":    {twoOfThree(lapsed).but(nodes(1, 2, 3), func(f *facts) { f.slice.Addresses = nil }), "2 -cp3"},
		"one hangs, and one stopped":  {twoOfThree(lapsed).but(nodes(1, 2, 3, 4), hangs), "2 -cp3 ~cp4"},
		"Nodes beside a named subset": {cluster(leases(live, live), own(named, 1)).but(nodes(1, 2)), "1"},
		"Nodes that cannot be read":   {cluster(leases(live), own(listed, 1)).but(func(f *facts) { f.leases.nodesFault = syscall.EIO }), "1 ~(others)"},
		"no Nodes, and the only member drains": {
			cluster(leases(lapsed), own(listed, 1)).but(func(f *facts) { f.addresses[0].replica.leaseless = true }), "1 -cp1",
		},

		// The kubeconfig's server.
		"neither right":                            {seeded(refused).but(listForbidden), sample(cause.Grant(cause.LeaseRight))},
		"neither right, and a minimum":             {seeded(refused).but(listForbidden, minimum(2)), "nobody denied"},
		"neither right, and named":                 {cluster(refused, own(named, 1)).but(listForbidden), "1"},
		"neither right any more":                   {cluster(refused, private, untried(silent(fallback, front))).but(listForbidden), "unknown"},
		"no Leases for us, and the list is unread": {seeded(refused), "nobody"},
		"no list for us, and a server to try":      {seeded(leases(live), silent(fallback, front)).but(listForbidden), "nobody"},
		"no list for us, and a server that fails": {
			seeded(leases(live), failing(silent(fallback, front), syscall.EIO)).but(listForbidden), "nobody denied",
		},
		"it has lost its connection": {
			cluster(leases(live), private, leadingTo(fallback, front, hosted(1))).but(func(f *facts) { f.addresses[1].connected = false }), "1",
		},
		"it is as silent as the list": {cluster(leases(live, live), private, silent(listed, one), silent(fallback, front)), "2"},
		"only a hint answers":         {cluster(leases(live, live), private).but(answers), "2"},
		"it answers before the list":  {cluster(leases(live), untried(private), leadingTo(fallback, front, hosted(1))), "1"},
		"it is a proxy": {
			cluster(leases(live), private, failing(silent(fallback, front), wire.Denied(cause.NoHTTP2))), sample(cause.NoHTTP2),
		},
		"it balances requests, and the list is untried": {
			cluster(leases(live), untried(private), perRequest(leadingTo(fallback, front, first))), "unknown",
		},
		"it balances requests, and a hint is untried": {
			cluster(leases(live), private, perRequest(leadingTo(fallback, front, first)), untried(silent(hinted, three))), sample(cause.RequestBalancer),
		},
		"it and a hint balance requests, and the list answers": {
			twoOfThree(lapsed).but(also(perRequest(leadingTo(fallback, front, first)), perRequest(leadingTo(hinted, alias, first)))), "2 -cp3",
		},

		// What a count or a sample waits for.
		"Leases that have never been read":  {cluster(leaseFacts{fault: syscall.EIO}, own(listed, 1)), "unread"},
		"one failed read of the Leases":     {cluster(leases(live), own(listed, 1)).but(func(f *facts) { f.leases.fault = syscall.EIO }), "1"},
		"a named subset, and old Leases":    {cluster(leases(live, live), own(named, 1)).but(leasesOutdated), "1"},
		"a named subset, and no Leases yet": {cluster(leaseFacts{}, own(named, 1), own(named, 2)), "2"},
		"a named proxy, and no Leases yet": {
			cluster(leaseFacts{}, failing(silent(named, front), wire.Denied(cause.NoHTTP2))), "unknown",
		},
		"a lone address that all may advertise": {cluster(leases(live, live), own(named, 1)).but(listUnread), "unknown"},
		"a lone replica needs no list":          {cluster(leases(live), own(named, 1)).but(listUnread), "1"},
		"two own addresses need no list":        {cluster(leases(live, live), own(named, 1), own(named, 2)).but(listUnread), "2"},
		"a sample waits for a hint":             {cluster(refused, own(listed, 1)).but(isTried), "unknown"},
		"a sample does not wait for the list":   {cluster(refused, own(listed, 1), untried(private)), sample(cause.Grant(cause.LeaseRight))},
		"a sample needs no Leases, and no past": {
			cluster(leases(live, lapsed), perRequest(leadingTo(listed, front, hosted(1)))).
				but(leasesOutdated, func(f *facts) { clear(f.slice.past) }), sample(cause.RequestBalancer),
		},

		// What the user has chosen.
		"a named subset, and a hint":               {cluster(leases(live, live), own(named, 1), leadingTo(hinted, alias, first)), "1"},
		"a minimum chooses none behind a balancer": {balanced(named, 2, leases(live, live, live)).but(minimum(2)), "2 -(unreached)"},
		"no right, and short of a minimum":         {balanced(listed, 2, refused).but(minimum(3)), sample(cause.Grant(cause.LeaseRight))},
		"no start times, and a minimum":            {cluster(leases(live, live), leadingTo(listed, front, hosted(0))).but(minimum(1)), "1 -(unreached)"},
		"no start times at an own address":         {cluster(leases(live, lapsed), noStart(listed, 1)), "1 -cp2"},
		"no start times at unlike addresses": {
			cluster(leases(live, live, live), noStart(named, 1), noStart(named, 2)).
				but(func(f *facts) { f.slice.Addresses = []string{one} }), "2 -(unreached)",
		},
		"only a named balancer is a route": {
			cluster(leases(live, live), own(named, 1), perRequest(leadingTo(named, front, hosted(2))), leadingTo(hinted, alias, first)),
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

func TestWhoIsAliveWithoutAnAddressNamesTheRight(t *testing.T) {
	c := twoOfThree(live + 1).but(listForbidden).count()
	if len(c.Absent) != 1 || !strings.Contains(c.Absent[0].Why.Cause.Error(), "grant get on endpointslices") {
		t.Errorf("got %+v", c.Absent)
	}
}

func TestWhoGoesByWhichAddress(t *testing.T) {
	c := cluster(leases(live, live), own(listed, 1), leadingTo(listed, front, own(listed, 2).last)).but(nodes(1, 2, 3)).count()
	if !c.Replicas[0].OwnAddress || c.Replicas[1].OwnAddress || !slices.Contains(c.Stopped[0].Aliases, addressOf(3)) {
		t.Errorf("got %+v", c)
	}
}

func TestHostnameOfAMember(t *testing.T) {
	for name, test := range map[string]struct {
		leases leaseFacts
		want   string
	}{
		"its own Lease has lapsed":       {leases(lapsed), "cp1"},
		"it took over a host's address":  {leases(lapsed, live), "cp2"},
		"two live ones give its address": {leases(live, live), ""},
	} {
		for i := range test.leases.all {
			test.leases.all[i].Address = addressOf(1)
		}
		if got := cluster(test.leases, own(listed, 1)).count().Replicas[0].Hostname; got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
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
		"Leases not read yet":          {balanced(named, 2, leaseFacts{}), 0},
		"a connection is wanted":       {balanced(named, 2, alive(2)).but(func(f *facts) { f.backends[0].needsLink = true }), 29},
		"a lost one without a Lease":   {balanced(named, 3, alive(2)).but(func(f *facts) { f.backends[0].connected = false }), 0},
		"one of two addresses":         {cluster(alive(2), leadingTo(named, front, hosted(1)), own(named, 2)), 0},
		"a new Lease, and no balancer": {
			cluster(alive(1), leadingTo(named, front, hosted(1))).but(func(f *facts) { f.addresses[0].search.newLease = true }), sampleDials,
		},
	} {
		if got := test.facts.dialsNeeded(test.facts.addresses[0]); got != test.want {
			t.Errorf("%s: %d dials, want %d", name, got, test.want)
		}
	}
}
