package apiserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/rvobserver/rvobserver/internal/async"
	"github.com/rvobserver/rvobserver/internal/cause"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/catalog"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/watches"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/versioner"
)

// Tier is the replicas of one cluster. It is an observer.Tier, Resolver and Reader.
type Tier struct {
	group    async.RunGroup
	replicas *replicas.Set
	catalog  *catalog.Catalog
	pool     *watches.Pool
	// configured says that Config.Resources has any.
	direct, configured bool
	hasMinimum         bool
	storagePrefix      string
	// deletions paces the reads of objects that are being deleted.
	deletions *async.Pacer
	// swept is when old canaries were last looked for, in Unix seconds.
	swept atomic.Int64
}

// Name returns observer.APIServer.
func (t *Tier) Name() observer.TierName { return observer.APIServer }

// Run keeps the connections until ctx ends, and returns once they are closed. Call it once.
func (t *Tier) Run(ctx context.Context) { t.group.Run(ctx) }

// Resolve says what a claim's resource means to this cluster. Known names are answered from memory.
func (t *Tier) Resolve(ctx context.Context, c observer.Claim) (observer.Claim, error) {
	return t.catalog.Resolve(ctx, c)
}

// Current reads an object from etcd, through whichever replica answers first.
func (t *Tier) Current(ctx context.Context, c observer.Claim) (versioner.Version, string, error) {
	if c.Resolved.Plural == "" || c.Name == "" {
		return 0, "", errors.New("apiserver: the claim names no resolved object")
	}
	if c.Resolved.Version != "" {
		_, _ = t.pool.Select(t.replicas.View(), c) // The replicas are asked next, so their sessions may as well begin.
	}
	m, err := replicas.Retry(ctx, t.replicas, func(conn *wire.Conn, ctx context.Context) (wire.Metadata, error) {
		return conn.Stored(ctx, wire.Scope{Resource: c.Resolved}.Within(c.Namespace), c.Name)
	})
	return m.Version, m.UID, err
}

// WasStored reports whether any replica's history has a delete of the object after the claim's version.
// For package observer only.
func (t *Tier) WasStored(ctx context.Context, c observer.Claim) bool {
	_, err := replicas.AskAny(ctx, t.replicas, func(conn *wire.Conn, ctx context.Context) (struct{}, error) {
		return struct{}{}, conn.FindDelete(ctx, wire.Scope{Resource: c.Resolved}.Within(c.Namespace), c.Name, c.UID, c.Version)
	})
	return err == nil
}

// Expand returns the resources that a category or "*" stands for, and the clauses that name those left out.
// It returns none for any other spelling, or if ctx ends before the replicas have listed them. For package health only.
func (t *Tier) Expand(ctx context.Context, spelling string) (resources, narrowed []string) {
	c, err := t.Resolve(ctx, observer.Claim{Latest: true, Resource: spelling})
	if err != nil || c.Resolved.Plural != "" {
		return nil, nil
	}
	selected, _ := t.awaitSelection(ctx, c) // The probe that follows reports any failure.
	for _, row := range selected.Watches {
		resources = append(resources, row[0].Watch.Label)
	}
	return resources, cause.Texts(selected.Narrowed)
}

// awaitSelection returns the watches of a claim once the pool has them.
func (t *Tier) awaitSelection(ctx context.Context, c observer.Claim) (watches.Selection, error) {
	for {
		selected, err := t.pool.Select(t.replicas.View(), c)
		if err != nil {
			return watches.Selection{}, err
		} else if selected.Wait == "" && len(selected.Watches[0]) > 0 {
			return selected, nil
		}
		select {
		case <-t.pool.Tidied():
		case <-ctx.Done():
			return watches.Selection{}, cause.New("%s", cmp.Or(selected.Wait, cause.ReplicasUnknown.Error()))
		}
	}
}

// Members lists the replicas, and starts to watch the question's resource if that is new.
func (t *Tier) Members(q observer.Question) (observer.Roster, error) {
	switch {
	case q.Resource == "" && !t.configured:
		return observer.Roster{}, observer.Invalidf("resource", "%s", cause.NeedsResource)
	case q.Resource != "" && q.Resolved.Plural == "" && !t.catalog.IsSeveral(q.Resource):
		return observer.Roster{}, fmt.Errorf("the resource %.80q was not resolved", q.Resource)
	}
	claim, err := t.catalog.WithVersion(q.Claim)
	if err != nil {
		return observer.Roster{}, err
	}

	view, stopping := t.replicas.View(), len(q.Stopping) > 0
	roster := observer.Roster{
		Open: t.replicas.Seed != nil && (stopping || !view.Counted), Resource: q.Resolved.String(), Warnings: slices.Clip(view.Warnings),
	}
	switch {
	case len(view.Replicas) == 0:
		roster.Unknown, roster.Changed, roster.Members = view.Unknown.Error(), view.Changed, absent(view)
		return roster, nil
	case stopping && slices.ContainsFunc(view.Replicas, func(r replicas.Replica) bool { return !r.Tried }):
		// A stopping replica is never asked, so only its heartbeat shows its other addresses.
		roster.Unknown, roster.Changed = "the replicas have not all said who they are", view.Replaced
		return roster, nil
	case claim.Resolved.Plural != "" && claim.Resolved.Version == "":
		roster.Unknown, roster.Changed, roster.Members = "no replica has listed that resource", t.pool.Tidied(), placeholders(view)
		return roster, nil
	case q.Expect == observer.ExpectAdmitted || q.Expect == observer.ExpectRejected:
		roster.Unknown, roster.Changed, roster.Discovered = view.Unknown.Error(), view.Changed, t.replicas.Seed != nil
		roster.Members = append(t.dryRunners(view, roster.Discovered), absent(view)...)
		return roster, nil
	}
	selected, err := t.pool.Select(view, claim)
	roster.Unknown, roster.Changed = selected.Wait, selected.Changed
	roster.Narrowed = selected.Narrowed
	if selected.Unlisted {
		roster.Members = placeholders(view)
	} else if err == nil && selected.Wait == "" {
		t.addMembers(&roster, view, selected, q)
		roster.Members = append(roster.Members, absent(view)...)
		roster.Unknown = cmp.Or(view.Unknown.Error(), t.survivorInDoubt(view, q.Stopping))
	}
	roster.Note = strings.Join(roster.Warnings, "; ")
	return roster, err
}

func (t *Tier) addMembers(roster *observer.Roster, view *replicas.View, selection watches.Selection, q observer.Question) {
	selected, stopping := selection.Watches, len(q.Stopping) > 0
	// With discovery, a duplicate leaves the total. Two replicas can share an advertised address, so
	// there the id comes only with a yes: otherwise a stale one could leave the total as a duplicate.
	roster.Discovered = t.replicas.Seed != nil && !stopping
	labels, rounds := make([]string, len(selected)), make([]round, len(selected))
	for i, row := range selected {
		labels[i] = row[0].Watch.Label
	}
	roster.Resource = strings.Join(labels, ",")
	roster.Members = make([]observer.Member, len(view.Replicas))
	for i, r := range view.Replicas {
		identity := r.Identity()
		if roster.Discovered {
			identity.ID = ""
		} else if stopping && identity.ID == "" {
			identity.ID = r.Name()
		}
		parts := make(allOrAny, len(selected))
		for j, row := range selected {
			parts[j] = &member{
				tier: t, identity: identity, ReplicaWatch: row[i], round: &rounds[j],
				stopping: stopping, served: q.AwaitsEffect(row[i].Watch.Resource), optional: slices.Contains(selection.Optional, row[i].Watch),
			}
		}
		if len(parts) == 1 {
			roster.Members[i] = parts[0]
		} else {
			roster.Members[i] = parts
		}
	}
}

// placeholder stands for a replica that cannot be asked yet, and says why.
type placeholder struct {
	identity observer.Identity
	why      observer.Evidence
}

func absent(view *replicas.View) (members []observer.Member) {
	for _, a := range view.Absent {
		members = append(members, placeholder{a.Identity, a.Why})
	}
	return members
}

// placeholders say what each replica's heartbeat showed.
func placeholders(view *replicas.View) (members []observer.Member) {
	for _, r := range view.Replicas {
		var why observer.Evidence
		if r.Fault != nil {
			why = wire.Explain(r.Fault).Evidence()
		} else if r.Tried {
			why.State = observer.StateBehind
		}
		members = append(members, placeholder{r.Identity(), why})
	}
	return members
}

func (p placeholder) Describe() observer.Identity { return p.identity }

func (p placeholder) Observe(_ context.Context, _ observer.Claim, report func(observer.Evidence)) {
	report(p.why)
}
