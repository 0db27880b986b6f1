package apiserver

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/watches"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

// Members lists the replicas, and starts to watch the question's resource if that is new.
func (t *Tier) Members(q tier.Question) (tier.Roster, error) {
	switch {
	case q.Resource == "" && len(t.catalog.Configured()) == 0:
		return tier.Roster{}, tier.Invalidf("resource", "%s", cause.NeedsResource)
	case q.Resource != "" && q.Resolved.Plural == "" && !t.catalog.IsSeveral(q.Resource):
		return tier.Roster{}, fmt.Errorf("the resource %.80q was not resolved", q.Resource)
	}
	claim, err := t.catalog.WithVersion(q.Claim)
	if err != nil {
		return tier.Roster{}, err
	}

	view, stopping := t.replicas.View(), q.Strict
	var roster tier.Roster
	if q.Resolved.Plural != "" {
		roster.Resources = []string{q.Resolved.String()}
	}
	switch {
	case len(view.Replicas)+len(view.Routes) == 0:
		roster.Unknown, roster.Changed, roster.Members = view.Unknown, view.Changed, absent(view, false)
		return roster, nil
	case view.Uncounted != nil && !sampleServes(q):
		return uncounted(roster, view), nil
	case stopping && !allTried(view):
		// A stopping replica is never asked, so only its heartbeat shows its other addresses.
		roster.Unknown, roster.Changed = cause.ReplicasUnnamed, view.Replaced
		return roster, nil
	case claim.Resolved.Plural != "" && claim.Resolved.Version == "":
		roster.Unknown, roster.Changed, roster.Members = cause.ResourceUnlisted, t.catalog.Tick(), awaitingDiscovery(view)
		return roster, nil
	case q.Expect == tier.ExpectAdmitted || q.Expect == tier.ExpectRejected:
		roster.Unknown, roster.Changed, roster.Discovered = view.Unknown, view.Changed, t.replicas.Seed != nil
		roster.Members = append(t.dryRunners(view, roster.Discovered), absentBesideRows(view, false)...)
		return roster, nil
	}
	selected, err := t.selectFor(view, claim)
	roster.Unknown, roster.Changed, roster.Narrowed = selected.wait, selected.changed, selected.narrowed
	switch {
	case selected.unlisted:
		roster.Members = awaitingDiscovery(view)
	case view.Uncounted != nil && slices.ContainsFunc(selected.resources, func(m member) bool { return m.optional }):
		return uncounted(roster, view), nil
	case err == nil && selected.wait == nil:
		t.addMembers(&roster, view, selected, q)
		roster.Members = append(roster.Members, absentBesideRows(view, stopping)...)
		roster.Members = append(roster.Members, namedAndGone(view, q.Stopping)...)
		roster.Unknown = cmp.Or(view.Unknown, t.survivorInDoubt(view, q.Stopping))
	}
	return roster, err
}

// uncounted denies a question that takes every replica by itself.
func uncounted(roster tier.Roster, view *replicas.View) tier.Roster {
	roster.Unknown, roster.Changed, roster.Members = cause.ReplicasUnknown, view.Changed, absent(view, false)
	return roster
}

// row is whom a member asks: a replica, or all those behind a route.
type row struct {
	identity tier.Identity
	host     *replicas.Host
	route    *route
}

func (t *Tier) rows(view *replicas.View) (rows []row) {
	for _, r := range view.Replicas {
		if view.Uncounted == nil || r.OwnAddress {
			rows = append(rows, row{identity: r.Identity(), host: r.Host})
		}
	}
	for _, at := range view.Routes {
		who, r := routeIdentity(at), t.routeTo(at)
		who.Sampled = true
		rows = append(rows, row{who, r.host, r})
	}
	return rows
}

func routeIdentity(at wire.Address) tier.Identity {
	return tier.Identity{Name: at.URL.Host, Endpoint: at.URL.String(), Instance: "(all)", Voting: true}
}

func allTried(view *replicas.View) bool {
	return !slices.ContainsFunc(view.Replicas, func(r replicas.Replica) bool { return !r.Tried })
}

// selection is the caches that answer a question.
type selection struct {
	// resources has a member for each resource, which lacks only its replica.
	resources []member
	// watches is as in a watches.Selection, and empty with Config.Direct.
	watches  [][]*watches.ReplicaWatch
	narrowed []*cause.Cause
	// wait, if set, says why there are none yet. unlisted is set if that is for want of an answer from the replicas.
	wait     *cause.Cause
	unlisted bool
	changed  <-chan struct{}
}

func (t *Tier) selectFor(view *replicas.View, c tier.Claim) (selection, error) {
	if t.watches(view) {
		watched, err := t.pool.Select(view, c)
		s := selection{
			watches: watched.Watches, narrowed: watched.Narrowed,
			wait: watched.Wait, unlisted: watched.Unlisted, changed: watched.Changed,
		}
		for _, row := range watched.Watches {
			if len(row) > 0 {
				w := row[0].Watch
				optional := slices.Contains(watched.Optional, w)
				s.resources = append(s.resources, member{resource: w.Resource, label: w.Label, optional: optional})
			}
		}
		return s, err
	}
	tick := t.catalog.Tick()
	want, err := t.catalog.Want(c, view)
	if err != nil || want.Wait != nil {
		return selection{wait: want.Wait, unlisted: c.Resource != "", changed: tick}, err
	}
	s := selection{narrowed: want.LeftOut(nil), changed: view.Changed}
	for i, r := range slices.Concat(want.Named, want.Optional) {
		optional := i >= len(want.Named)
		s.resources = append(s.resources, member{resource: r, label: t.catalog.Label(r), optional: optional})
	}
	return s, nil
}

func (t *Tier) addMembers(roster *tier.Roster, view *replicas.View, selected selection, q tier.Question) {
	stopping := q.Strict
	// With discovery, a duplicate leaves the total. Two replicas can share an advertised address, so
	// there the id comes only with a yes: otherwise a stale one could leave the total as a duplicate.
	roster.Discovered = t.replicas.Seed != nil && !stopping
	labels := make([]string, len(selected.resources))
	for j := range selected.resources {
		m := &selected.resources[j]
		m.tier, m.round, m.stopping, m.served = t, newRound(), stopping, q.AwaitsEffect(m.resource)
		labels[j] = m.label
	}
	roster.Resources = labels
	many := len(labels) > sweepWorkers || selected.resources[len(labels)-1].optional
	sweeps := many && t.pool == nil && view.Uncounted == nil && needsEvery(q.Claim)
	rows := t.rows(view)
	roster.Members = make([]tier.Member, len(rows))
	for i, r := range rows {
		identity := r.identity
		if roster.Discovered {
			identity.ID = ""
		} else if stopping && identity.ID == "" {
			identity.ID = identity.Name
		}
		parts := make(allOrAny, len(labels))
		for j, m := range selected.resources {
			if m.identity, m.host, m.route = identity, r.host, r.route; t.watches(view) {
				m.watched = selected.watches[j][i]
			}
			parts[j] = &m
		}
		switch {
		case sweeps:
			roster.Members[i] = &sweep{parts: parts}
		case len(parts) == 1:
			roster.Members[i] = parts[0]
		default:
			roster.Members[i] = parts
		}
	}
}

// placeholder stands for a replica that cannot be asked yet, and says why.
type placeholder struct {
	identity tier.Identity
	why      tier.Evidence
}

// unasked returns the replicas that count and cannot be asked. With everyNode, so do those that have stopped.
func unasked(view *replicas.View, everyNode bool) (all []replicas.Absent) {
	for _, route := range view.Routes {
		all = append(all, replicas.Absent{Identity: routeIdentity(route), Why: wire.Denied(view.Uncounted).Evidence()})
	}
	if all = append(all, view.Absent...); everyNode {
		all = append(all, view.Stopped...)
	}
	return all
}

func absent(view *replicas.View, everyNode bool) (members []tier.Member) {
	for _, a := range unasked(view, everyNode) {
		members = append(members, placeholder{a.Identity, a.Why})
	}
	return members
}

// absentBesideRows leaves out the routes, which come first and have rows of their own.
func absentBesideRows(view *replicas.View, everyNode bool) []tier.Member {
	return absent(view, everyNode)[len(view.Routes):]
}

// awaitingDiscovery stands for whoever may yet list the resources. Without those that are still
// being tried, a refusal by the others would end the question.
func awaitingDiscovery(view *replicas.View) []tier.Member {
	members := placeholders(view)
	for _, a := range view.Absent {
		if a.Why.State == tier.StatePending {
			members = append(members, placeholder{a.Identity, a.Why})
		}
	}
	return members
}

// placeholders say what each replica's heartbeat showed.
func placeholders(view *replicas.View) (members []tier.Member) {
	for _, r := range view.Replicas {
		var why tier.Evidence
		if r.Fault != nil {
			why = wire.Explain(r.Fault).Evidence()
		} else if r.Tried {
			why.State = tier.StateBehind
		}
		members = append(members, placeholder{r.Identity(), why})
	}
	return members
}

func (p placeholder) Describe() tier.Identity { return p.identity }

func (placeholder) Recall(tier.Claim) (tier.Evidence, bool) { return tier.Evidence{}, false }

func (p placeholder) Observe(_ context.Context, _ tier.Claim, report func(tier.Evidence)) {
	report(p.why)
}
