package apiserver

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/catalog"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/diff"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/compare"
)

// lookUpTimeout is how long the replicas get to say what they serve. A comparison may take far longer.
const lookUpTimeout = 10 * time.Second

// CompareCaches compares each replica's caches with its etcd.
func (t *Tier) CompareCaches(
	ctx context.Context, opts tier.DiffOptions, within []tier.Claim, stored tier.KeyLister,
) (tier.Comparison, error) {
	switch {
	case len(within) > 0:
	case len(t.catalog.Configured()) > 0:
		within = []tier.Claim{{Latest: true, Namespace: opts.Namespace}}
	case t.pool == nil:
		within = []tier.Claim{{Latest: true, Resource: resource.Every, Namespace: opts.Namespace}}
	default:
		return tier.Comparison{Narrowed: []*cause.Cause{cause.NoCachesConfigured}}, nil
	}
	return t.compare(ctx, diff.Job{Options: opts, Keys: stored}, within)
}

// compare starts over if a replica has turned up meanwhile, unless it was told whom to compare.
func (t *Tier) compare(ctx context.Context, job diff.Job, within []tier.Claim) (tier.Comparison, error) {
	job.StoragePrefix = t.storagePrefix
	for {
		patient, cancel := context.WithTimeout(ctx, compare.Patience(job.Options))
		ready := func(view *replicas.View) bool { return isComparable(view, job.Options) }
		view := cmp.Or(t.replicas.AwaitView(patient, ready), t.replicas.View())
		cancel()
		job.Replicas, job.Absent = participants(view, job.Options)
		job.Targets = nil
		var narrowed []*cause.Cause
		if view.Uncounted != nil || !slices.ContainsFunc(job.Replicas, answers) {
			return nobodyToCompare(view), nil
		}
		for _, c := range within {
			want, err := t.toCompare(ctx, c)
			if err != nil {
				return tier.Comparison{}, err
			}
			job.Targets, narrowed = t.addTargets(job.Targets, want, c.Namespace), append(narrowed, want.LeftOut(nil)...)
		}
		report := job.Run(ctx)
		report.Narrowed = append(narrowed, report.Narrowed...)
		now := t.replicas.View()
		isNew := func(r replicas.Replica) bool {
			return !slices.ContainsFunc(view.Replicas, func(old replicas.Replica) bool { return old.Host == r.Host })
		}
		grown := slices.ContainsFunc(now.Replicas, isNew) || len(now.Absent) > len(view.Absent)
		if !grown || job.Options.Among != nil || ctx.Err() != nil {
			return report, nil
		}
	}
}

// participants returns the replicas to read, and those that count and are not read.
// Only a diff waits for one that is down.
func participants(view *replicas.View, opts tier.DiffOptions) (read []replicas.Replica, absent []replicas.Absent) {
	for _, r := range view.Replicas {
		switch {
		case !opts.Includes(r.Identity()):
		case opts.Depth == tier.Everything || r.Fault == nil || r.Reconnecting():
			read = append(read, r)
		default:
			absent = append(absent, replicas.Absent{Identity: r.Identity(), Why: wire.Explain(r.Fault).Evidence()})
		}
	}
	excluded := func(a replicas.Absent) bool { return !opts.Includes(a.Identity) }
	return read, append(absent, slices.DeleteFunc(unasked(view, false), excluded)...)
}

// isComparable reports whether all replicas are known and have been tried, or we are refused.
func isComparable(view *replicas.View, opts tier.DiffOptions) bool {
	refused := len(view.Replicas) == 0 && len(view.Absent) > 0 && view.Absent[0].Why.State == tier.StateDenied
	known := view.Unknown == nil && len(view.Replicas)+len(view.Routes) > 0
	return refused || known && !slices.ContainsFunc(view.Replicas, func(r replicas.Replica) bool {
		awaited := opts.Includes(r.Identity()) && !opts.Stops(r.Identity())
		return awaited && (!r.Tried || r.Reconnecting())
	})
}

func answers(r replicas.Replica) bool { return r.Tried && (r.Fault == nil || r.Reconnecting()) }

// nobodyToCompare says what is wrong with each replica, since none can say what it serves.
func nobodyToCompare(view *replicas.View) (report tier.Comparison) {
	tally := compare.Tally{DiffScope: tier.DiffScope{Tier: tier.APIServer}}
	members := absent(view, false)
	if view.Uncounted == nil {
		members = append(placeholders(view), members...)
	}
	for _, m := range members {
		tally.LeaveOut(tally.Enter(m.Describe()), m.(placeholder).why)
	}
	tally.AddTo(&report)
	return report
}

// toCompare returns the resources that a claim covers: its own, those of its category, or else the configured ones.
func (t *Tier) toCompare(ctx context.Context, c tier.Claim) (catalog.Wanted, error) {
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	if c.Resource == "" {
		return awaitKnown(ctx, t, func(view *replicas.View) (catalog.Wanted, *cause.Cause, error) {
			want, err := t.catalog.Want(c, view)
			want.Named = inNamespace(c.Namespace, want.Named)
			return want, want.Wait, err
		})
	}
	e, err := t.expansion(ctx, c)
	if !catalog.IsEvery(c.Resource) {
		return catalog.Wanted{Named: e.Resources}, err
	}
	return catalog.Wanted{Optional: e.Resources, Uneven: e.Uneven}, err
}

func (t *Tier) addTargets(targets []diff.Target, want catalog.Wanted, namespace string) []diff.Target {
	for i, r := range slices.Concat(want.Named, want.Optional) {
		scope := wire.Scope{Resource: r}.Within(namespace)
		target := diff.Target{Scope: scope, Label: t.catalog.Label(r), Optional: i >= len(want.Named)}
		// Events have no cache, so each list of them would only load etcd.
		if needless := target.Optional && scope.Uncached(); !needless && !slices.Contains(targets, target) {
			targets = append(targets, target)
		}
	}
	return targets
}

// Resources returns what a claim's category or "*" stands for.
func (t *Tier) Resources(ctx context.Context, c tier.Claim) ([]tier.Resource, error) {
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	e, err := t.expansion(ctx, c)
	return e.Resources, err
}

// expansion waits until the replicas have said what the claim's resource is.
func (t *Tier) expansion(ctx context.Context, c tier.Claim) (e catalog.Expansion, err error) {
	for {
		tick := t.catalog.Tick()
		if c, err = t.catalog.WithVersion(c); err != nil || c.Resolved.Version != "" {
			return catalog.Expansion{Resources: []tier.Resource{c.Resolved}}, err
		}
		if e = t.catalog.Expand(c.Resource, t.replicas.View()); len(e.Resources) > 0 {
			e.Resources = inNamespace(c.Namespace, e.Resources)
			return e, nil
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return e, catalog.Unresolved(c.Resource, nil)
		}
	}
}

// inNamespace drops the cluster-scoped resources, if a namespace is given.
func inNamespace(namespace string, all []tier.Resource) []tier.Resource {
	return slices.DeleteFunc(all, func(r tier.Resource) bool { return !r.Namespaced && namespace != "" })
}
