package observer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/cause"
	"github.com/rvobserver/rvobserver/internal/elapsed"
)

// The defaults of rvobserver diff. Of DiffOptions, only a zero Timeout stands for its default.
const (
	DefaultDiffTimeout = 10 * time.Minute
	DefaultDiffRate    = 32 << 20
	DefaultDiffLimit   = 100
)

// DiffOptions say what to compare, and how fast. The zero value compares all that is configured, at full speed.
type DiffOptions struct {
	// Tier limits the comparison to one tier.
	Tier TierName
	// Prefix narrows it to the etcd keys under it. No cache is compared then, unless Resources or Namespace is set too.
	Prefix string
	// Resources, spelled as for kubectl, and Namespace narrow it to those objects, in etcd and in the caches.
	// Without Resources, the caches are those of the tier's own resources or, if it is Direct and has none, all.
	Resources []string
	Namespace string

	Timeout time.Duration
	// Rate bounds the bytes read from each member in a second, and Limit the Differences that are listed. Zero is no bound.
	Rate  int64
	Limit int
	// Gentle is for a comparison that nobody waits for. It reads little at a time, rests in between,
	// and asks etcd for no hash, which holds up writes.
	Gentle bool

	// Progress, if set, is told how far the comparison has got. Calls may be concurrent and must not block.
	Progress func(DiffProgress)
}

// DiffProgress counts keys on etcd, and resources on apiservers. Total is an estimate, and zero while there is none.
type DiffProgress struct {
	Tier        TierName
	Done, Total int64
}

// comparer is a tier that can compare what its members hold, within the resolved claims if there are any.
// It fills in the Scopes, Differences and Warnings.
type comparer interface {
	Compare(ctx context.Context, opts DiffOptions, within []Claim) (DiffReport, error)
}

// Diff compares the etcd members with each other, and each replica's cache with its etcd. Every difference
// is read again before it is reported, so writes and compactions cause none. Act on DiffReport.OK.
func (o *Observer) Diff(ctx context.Context, opts DiffOptions) DiffReport {
	start := time.Now()
	opts.Timeout = cmp.Or(opts.Timeout, DefaultDiffTimeout)
	ctx, cancel := context.WithTimeout(ctx, opts.Timeout)
	defer cancel()
	r, err := o.compare(ctx, opts)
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

func (o *Observer) compare(ctx context.Context, opts DiffOptions) (all DiffReport, _ error) {
	tiers, err := o.tiersToCompare(opts)
	if err != nil {
		return all, err
	}
	if len(tiers) < len(o.tiers) && opts.Tier == "" {
		all.Narrowed = []*cause.Cause{cause.PrefixSparesCaches}
	}
	within, err := o.resolveAll(ctx, opts)
	if err != nil {
		return all, err
	}
	for _, tier := range tiers {
		able, ok := tier.(comparer)
		if !ok {
			return all, Invalidf("tier", "this %s tier cannot compare its members", tier.Name())
		}
		claims := within
		if tier.Name() == Etcd {
			if claims, err = o.expandAll(ctx, within); err != nil {
				return all, err
			}
		}
		part, err := able.Compare(ctx, opts, claims)
		if err != nil {
			// What an earlier tier has found must not be lost.
			found := slices.ContainsFunc(all.Scopes, func(s DiffScope) bool { return s.verdict() == VerdictDiverged })
			if !found && (len(all.Scopes) == 0 || errors.Is(err, ErrInvalid)) {
				return all, err
			}
			all.Scopes = append(all.Scopes, uncompared(ctx, tier.Name(), err))
			continue
		}
		for i := range part.Scopes {
			part.Scopes[i].expect(o.minMembers[tier.Name()])
		}
		all.Scopes, all.Differences = append(all.Scopes, part.Scopes...), append(all.Differences, part.Differences...)
		all.Warnings, all.Narrowed = union(all.Warnings, part.Warnings...), append(all.Narrowed, part.Narrowed...)
	}
	if len(all.Scopes) == 0 {
		return all, Invalidf("resource", "%s", cause.NothingToCompare)
	}
	return all, nil
}

// uncompared stands for a tier whose comparison could not begin.
func uncompared(ctx context.Context, tier TierName, err error) DiffScope {
	all := entry{Identity: Identity{Name: "(all)", Voting: true}}
	if ctx.Err() == nil {
		all.Evidence.mark(StateUnreachable, cause.New("%s", err))
	}
	return DiffScope{Tier: tier, Members: []MemberReport{all.report(false)}}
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
		return nil, Invalidf("rate", "must be 0 or more")
	case opts.Limit < 0:
		return nil, Invalidf("limit", "must be 0 or more")
	case !isPathSegment(opts.Namespace):
		return nil, Invalidf("namespace", "%.80q is not a namespace: want a name such as default", opts.Namespace)
	case opts.Prefix != "" && etcd < 0:
		return nil, Invalidf("prefix", "%s", cause.PrefixNeedsEtcd)
	case opts.Prefix != "" && len(opts.Resources) == 0 && opts.Namespace == "":
		return tiers[etcd : etcd+1], nil
	}
	return tiers, nil
}

// resolveAll takes as long as a question may, and not as long as the comparison.
func (o *Observer) resolveAll(ctx context.Context, opts DiffOptions) (claims []Claim, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*DefaultTimeout)
	defer cancel()
	for _, spelling := range opts.Resources {
		c := Claim{Latest: true, Resource: spelling, Namespace: opts.Namespace}
		if o.resolver != nil {
			if c, err = o.resolver.Resolve(ctx, c); err != nil {
				return nil, err
			}
		}
		claims = append(claims, c)
	}
	return claims, nil
}

// expandAll replaces each category with its resources, which etcd cannot do for itself.
func (o *Observer) expandAll(ctx context.Context, claims []Claim) (expanded []Claim, _ error) {
	replicas, _ := preferAPIServer[interface {
		Resources(context.Context, Claim) ([]Resource, error)
	}](o.tiers)
	for _, c := range claims {
		if c.Resolved.Plural != "" || replicas == nil {
			expanded = append(expanded, c)
			continue
		}
		resources, err := replicas.Resources(ctx, c)
		if err != nil {
			return nil, err
		}
		for _, c.Resolved = range resources {
			expanded = append(expanded, c)
		}
	}
	return expanded, nil
}

// expect adds the members that Config.MinMembers asks for and the tier does not list.
func (s *DiffScope) expect(minimum int) {
	if s.Tier == Etcd && s.Resource != "" {
		return
	}
	var ids []string
	for _, m := range s.Members {
		if id := cmp.Or(m.ID, m.Name); m.Voting && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	for range minimum - len(ids) {
		s.Members = append(s.Members, missingMember(minimum))
	}
}
