package replicas

import (
	"fmt"
	"slices"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

// View is the replicas at one moment. It is never changed once it is published.
type View struct {
	Replicas []Replica
	// Absent stand for the replicas that cannot be asked, and say why.
	Absent []Absent
	// Unknown, if set, says why there may be more replicas than the view has.
	Unknown *cause.Cause
	// Counted is set if a balancer has led to just as many replicas as there are Leases.
	Counted  bool
	Warnings []*cause.Cause
	// Changed is closed when a question must start over, and Replaced when there is any newer View.
	Changed, Replaced chan struct{}

	// hosts are whom to ask about the cluster.
	hosts       []*Host
	needsLeases bool
}

// Absent is a replica that is alive and not reached, or stands for those that are not known yet.
type Absent struct {
	tier.Identity
	Why tier.Evidence
}

// View returns the replicas as they are now.
func (s *Set) View() *View { return s.view.Load() }

// The functions below run under the set's mutex.

func (s *Set) publish() {
	last := s.View()
	next := &View{Changed: last.Changed, Replaced: make(chan struct{}), needsLeases: s.Seed != nil || slices.ContainsFunc(s.addresses, s.mayBalance)}
	for _, r := range s.members() {
		next.Replicas = append(next.Replicas, *r)
	}
	next.hosts = s.hosts()
	next.Unknown, next.Absent = s.absent(next.Replicas)
	next.Counted = s.alive() > 0 && s.leases.counts() && !s.leases.stale() && s.accountedFor() == len(s.leases.all) && len(s.behind) > 0
	next.Warnings = s.warnings(len(next.Replicas))

	sameReplica := func(old, now Replica) bool { return old.Host == now.Host && (!old.Tried || old.ID == now.ID) }
	sameAbsent := func(old, now Absent) bool {
		return old.Name == now.Name && old.Why.State == now.Why.State && old.Why.Cause.Equal(now.Why.Cause)
	}
	same := slices.EqualFunc(last.Replicas, next.Replicas, sameReplica) && slices.EqualFunc(last.Absent, next.Absent, sameAbsent) &&
		last.Unknown == next.Unknown && last.Counted == next.Counted && slices.EqualFunc(last.Warnings, next.Warnings, (*cause.Cause).Equal)
	if !same {
		next.Changed = make(chan struct{})
		defer close(last.Changed)
	}
	s.view.Store(next)
	close(last.Replaced)
}

// members returns the replicas that have a vote. One with an address of its own is reached there.
func (s *Set) members() (members []*Replica) {
	throughSeed := s.throughSeed()
	for _, a := range s.addresses {
		shown := [...]bool{named: true, listed: !throughSeed, hinted: a.counts, fallback: throughSeed}
		if shown[a.origin] && !a.balances() {
			members = append(members, a.direct)
		}
	}
	for _, b := range s.behind {
		if !slices.ContainsFunc(members, func(r *Replica) bool { return r.Process == b.Process }) {
			members = append(members, &b.Replica)
		}
	}
	return members
}

func (s *Set) hosts() (hosts []*Host) {
	if s.Seed != nil {
		hosts = append(hosts, s.Seed)
	}
	for _, r := range s.members() {
		hosts = append(hosts, r.Host)
	}
	for _, a := range s.addresses {
		if a.origin == hinted && !a.counts && a.answered() {
			hosts = append(hosts, a.direct.Host)
		}
	}
	return hosts
}

func (s *Set) absent(members []Replica) (unknown *cause.Cause, absent []Absent) {
	if len(members) == 0 {
		seed := tier.Identity{Name: s.Seed.Name(), Endpoint: s.Seed.URL.String(), Voting: true}
		return cause.ReplicasUnknown, []Absent{{seed, s.list.outcome}}
	}
	standIn := func(name string, why tier.Evidence) Absent {
		a := s.addresses[max(slices.IndexFunc(s.addresses, (*address).balances), 0)]
		return Absent{tier.Identity{Name: name, Endpoint: a.URL.String(), Instance: fmt.Sprint(name, len(absent)), Voting: true}, why}
	}
	awaitsLeases := s.Seed != nil && !s.leases.known && s.leases.fault == nil
	if awaitsLeases || s.awaitsFallback() || slices.ContainsFunc(s.addresses, s.awaitsHint) ||
		slices.ContainsFunc(s.addresses, s.searches) {
		why := tier.Evidence{State: tier.StatePending, Cause: cause.Uncounted}
		if !s.leases.known && s.leases.fault != nil {
			why = wire.Behind(cause.LeasesUnread(wire.Explain(s.leases.fault))).Evidence()
		}
		return cause.BeingCounted, []Absent{standIn("(others)", why)}
	}
	var processes []wire.Process
	for _, r := range members {
		processes = withProcess(processes, r.Process)
	}
	for range s.alive() - len(processes) {
		why := cause.AliveUnreached(s.alive())
		absent = append(absent, standIn("(unreached)", tier.Evidence{State: tier.StateUnreachable, Cause: why}))
	}
	return nil, absent
}

func (s *Set) warnings(members int) (warnings []*cause.Cause) {
	warn := func(applies bool, why *cause.Cause) {
		if applies && !slices.ContainsFunc(warnings, why.Equal) {
			warnings = append(warnings, why)
		}
	}
	warn(members > 0 && s.Seed != nil && s.list.outcome.State != tier.StateObserved, cause.ListNotRead)
	warn(members > 1 && slices.ContainsFunc(s.links, func(l *Link) bool { return l.Cluster == "" }), cause.ClusterUnknown)
	general := len(warnings)
	for _, a := range s.addresses {
		warn(a.origin == fallback && a.perRequest, cause.SeedBalancesRequests)
		if !s.mayBalance(a) || s.looksDirect(a) || !s.leases.known {
			continue
		}
		warn(s.leases.stale(), cause.LeasesNotRead)
		lapsedOnly := s.leases.live() <= s.accountedFor() && s.accountedFor() < len(s.leases.all)
		warn(lapsedOnly && (a.balances() || a.search.hadFailure), cause.LapsedNotFound)
		warn(s.leases.refused, cause.MayNotCount)
		warn(!s.leases.refused && !s.leases.counts(), cause.NoLeases)
		warn(a.last.Started == 0 && (!s.leases.counts() || len(s.leases.all) > s.accountedFor()), cause.MayNotTellApart)
		if live := s.leases.live(); a.origin != fallback && a.search.settled && a.tellsApart() && !a.advertisesItself() && s.alive() == 0 {
			warn(live > s.accountedFor(), cause.OnlySome(s.accountedFor(), live))
		}
	}
	// The list has dropped a replica or it has stopped, and nothing here can tell which.
	if found := max(members, s.accountedFor()); len(warnings) == general && s.Seed != nil && s.cfg.Minimum == 0 && s.alive() <= found {
		warn(members > 0 && len(s.leases.all) > found && !slices.ContainsFunc(s.addresses, s.searches), cause.LeasesLeftOver(len(s.leases.all), found))
	}
	return warnings
}
