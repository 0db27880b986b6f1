package observer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/elapsed"
	"github.com/rvobserver/rvobserver/internal/core/quorum"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// The defaults of rvobserver diff. Of DiffOptions, only a zero Timeout stands for its default, which is open-ended.
const (
	DefaultDiffTimeout = 10 * time.Minute
	DefaultDiffRate    = 32 << 20
	DefaultDiffLimit   = 100
)

// Diff compares the etcd members with each other, and each replica's cache with its etcd. Every difference
// is read again before it is reported, so writes and compactions cause none. Act on DiffReport.OK.
func (o *Observer) Diff(ctx context.Context, opts DiffOptions) DiffReport {
	start := time.Now()
	opts.Timeout, opts.OpenEnded = cmp.Or(opts.Timeout, DefaultDiffTimeout), opts.OpenEnded || opts.Timeout == 0
	ctx, cancel := async.WithIdleTimeout(ctx, start, opts.Timeout)
	defer cancel()
	r, err := o.compareTiers(ctx, opts, start)
	if err != nil {
		refusal := Refusal(err)
		return DiffReport{Verdict: refusal.Verdict, Message: refusal.Message, cause: refusal.cause}
	}
	r.conclude(opts.Limit)
	if r.OK && opts.Prefix != "" && !slices.ContainsFunc(r.Scopes, func(s DiffScope) bool { return s.Tier == Etcd && s.Compared > 0 }) {
		r.OK, r.Verdict, r.Message, r.cause = false, VerdictMismatch, cause.NoKeysThere.Error(), cause.NoKeysThere
	}
	r.ElapsedSeconds = elapsed.Seconds(start)
	return r
}

func (o *Observer) compareTiers(ctx context.Context, opts DiffOptions, start time.Time) (all DiffReport, _ error) {
	tiers, err := o.tiersToCompare(opts)
	if err != nil {
		return all, err
	}
	if len(tiers) < len(o.tiers) && opts.Tier == "" {
		all.narrowed = []*cause.Cause{cause.PrefixSparesCaches}
	}
	within, err := o.resolveAll(ctx, opts)
	if err != nil {
		return all, err
	}
	for _, t := range tiers {
		claims := within
		if t.Name() == Etcd {
			if claims, err = o.expandAll(ctx, within); err != nil {
				return all, err
			}
		}
		part, cutShort, err := o.compareInTime(ctx, t.Name(), opts, claims, start)
		all.unfinished = cmp.Or(all.unfinished, cutShort)
		if err != nil {
			// What an earlier tier has found must not be lost.
			found := slices.ContainsFunc(all.Scopes, func(s DiffScope) bool { return verdictOf(s) == VerdictDiverged })
			if !found && (len(all.Scopes) == 0 || errors.Is(err, ErrInvalid)) {
				return all, err
			}
			all.Scopes = append(all.Scopes, uncompared(ctx, t.Name(), err))
			continue
		}
		for i := range part.Scopes {
			addMissing(&part.Scopes[i], o.minMembers[t.Name()])
		}
		all.Scopes, all.Differences = append(all.Scopes, part.Scopes...), append(all.Differences, part.Differences...)
		all.Warnings, all.narrowed = union(all.Warnings, cause.Texts(part.Warnings)...), append(all.narrowed, part.Narrowed...)
	}
	if len(all.Scopes) == 0 {
		return all, tier.Invalidf("resource", "%s", cause.NothingToCompare)
	}
	o.markOtherStores(ctx, &all)
	return all, nil
}

// CompareTier is one tier's part of Diff, for this module's monitor only. unfinished says why it ended early, if it did.
func (o *Observer) CompareTier(ctx context.Context, name TierName, opts DiffOptions) (result tier.Comparison, unfinished *cause.Cause) {
	start := time.Now()
	ctx, cancel := async.WithIdleTimeout(ctx, start, opts.Timeout)
	defer cancel()
	within, err := o.resolveAll(ctx, opts)
	if err == nil {
		result, unfinished, err = o.compareInTime(ctx, name, opts, within, start)
	}
	if unfinished == nil && err != nil {
		unfinished = cause.New("%s", err)
	}
	return result, unfinished
}

// compareInTime moves the idle timeout of ctx as the comparison advances. If time runs out, it says how far that had got.
func (o *Observer) compareInTime(
	ctx context.Context, name TierName, opts DiffOptions, within []Claim, start time.Time,
) (_ tier.Comparison, cutShort *cause.Cause, _ error) {
	got := progress{began: start}
	result, err := o.compareTier(ctx, name, got.follow(ctx, opts), within)
	if ctx.Err() != nil {
		cutShort = got.cutShort(name)
	}
	return result, cutShort, err
}

// compareTier is the one comparison, of a diff, a question, the status and the scrub.
func (o *Observer) compareTier(ctx context.Context, name TierName, opts DiffOptions, within []Claim) (tier.Comparison, error) {
	if name == Etcd {
		return o.etcd.Compare(ctx, opts, within)
	}
	var stored tier.KeyLister
	if o.etcd != nil && opts.Tier != APIServer {
		stored = o.etcd
	}
	return o.replicas.CompareCaches(ctx, opts, within, stored)
}

// uncompared stands for a tier whose comparison could not begin.
func uncompared(ctx context.Context, name TierName, err error) DiffScope {
	all := MemberReport{Identity: Identity{Name: "(all)", Voting: true}}
	if all.Set(StatePending, nil); ctx.Err() == nil {
		all.Set(StateUnreachable, cause.New("%s", err))
	}
	return DiffScope{Tier: name, Members: []MemberReport{all}}
}

func (o *Observer) tiersToCompare(opts DiffOptions) ([]Tier, error) {
	q := Question{Claim: Claim{Latest: true}, Tier: opts.Tier, Timeout: opts.Timeout}
	if err := q.Validate(); err != nil {
		return nil, err
	}
	tiers, err := o.tiersFor(q)
	switch etcd := indexOf(tiers, Etcd); {
	case err != nil:
		return nil, err
	case opts.Rate < 0:
		return nil, tier.Invalidf("rate", "must be 0 or more")
	case opts.Limit < 0:
		return nil, tier.Invalidf("limit", "must be 0 or more")
	case !tier.IsPathSegment(opts.Namespace):
		return nil, tier.Invalidf("namespace", "%.80q is not a namespace: want a name such as default", opts.Namespace)
	case opts.Prefix != "" && etcd < 0:
		return nil, tier.Invalidf("prefix", "%s", cause.PrefixNeedsEtcd)
	case opts.Prefix != "" && len(opts.Resources) == 0 && opts.Namespace == "":
		return tiers[etcd : etcd+1], nil
	}
	return tiers, nil
}

// resolveAll takes as long as a question may, and not as long as the comparison.
func (o *Observer) resolveAll(ctx context.Context, opts DiffOptions) (claims []Claim, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 2*DefaultTimeout)
	defer cancel()
	for _, spelling := range opts.Resources {
		c, err := o.objects().Resolve(ctx, Claim{Latest: true, Resource: spelling, Namespace: opts.Namespace})
		if err != nil {
			return nil, err
		}
		claims = append(claims, c)
	}
	return claims, nil
}

// expandAll replaces each category with its resources, which etcd cannot do for itself.
func (o *Observer) expandAll(ctx context.Context, claims []Claim) (expanded []Claim, _ error) {
	for _, c := range claims {
		if c.Resolved.Plural != "" || o.replicas == nil {
			expanded = append(expanded, c)
			continue
		}
		resources, err := o.replicas.Resources(ctx, c)
		if err != nil {
			return nil, err
		}
		for _, c.Resolved = range resources {
			expanded = append(expanded, c)
		}
	}
	return expanded, nil
}

// addMissing adds the members that Config.MinMembers asks for and the tier does not list.
func addMissing(s *DiffScope, minimum int) {
	if s.Tier == Etcd && s.Resource != "" {
		return
	}
	var ids []string
	var votes quorum.Tally
	for i, m := range s.Members {
		if ids = append(ids, m.ID); m.Voting && quorum.Owner(ids, i) == i {
			votes.Add(quorum.Open)
		}
	}
	for range votes.Result(quorum.Rules{Minimum: minimum}).Missing {
		s.Members = append(s.Members, tier.Missing(minimum))
	}
}
