package observer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/cause"
	"github.com/rvobserver/rvobserver/internal/divergence"
	"github.com/rvobserver/rvobserver/internal/elapsed"
)

// Config says what an Observer looks at.
type Config struct {
	// Tiers holds at most one tier of each name. The caller keeps them running.
	Tiers []Tier
	// MinMembers keeps members that a tier does not list in its total, as unreachable.
	MinMembers map[TierName]int
}

// Observer puts questions to tiers. It is safe for concurrent use, and leaves
// nothing running once a call has returned.
type Observer struct {
	tiers       []Tier
	minMembers  map[TierName]int
	resolver    Resolver
	divergences divergence.View
}

// New returns an Observer of the given tiers.
func New(cfg Config) (*Observer, error) {
	if len(cfg.Tiers) == 0 {
		return nil, errors.New("nothing to observe: give an etcd or an apiserver tier")
	}
	o := &Observer{tiers: slices.Clone(cfg.Tiers), minMembers: map[TierName]int{}}
	for i, tier := range o.tiers {
		name := tier.Name()
		if name != Etcd && name != APIServer || indexOf(o.tiers, name) != i {
			return nil, fmt.Errorf("tier %q: want at most one etcd and one apiserver tier", name)
		}
		o.minMembers[name] = cfg.MinMembers[name]
	}
	o.resolver, _ = preferAPIServer[Resolver](o.tiers)
	return o, nil
}

// Divergences returns the view of the standing divergences that questions are held to.
// For package health only, whose Monitor keeps their record.
func (o *Observer) Divergences() *divergence.View { return &o.divergences }

// Observe answers one question, by its timeout or the end of ctx. Act on
// Report.OK or Report.Err: a question that cannot be asked is a report too.
func (o *Observer) Observe(ctx context.Context, q Question) Report {
	return o.observe(ctx, q.withDefaults(), time.Now())
}

func (r *Report) finish(q *Question, start time.Time) {
	r.ResourceVersion = cmp.Or(r.ResourceVersion, q.versionText())
	r.Expect = cmp.Or(r.Expect, q.Expect)
	r.ElapsedSeconds = elapsed.Seconds(start)
	if r.Verdict == VerdictInvalid {
		*r = Report{Verdict: VerdictInvalid, Message: r.Message, cause: r.cause}
	}
}

// Recall is Observe for a yes that the members have shown already. It never waits, and reports false for any other answer.
// For this module's service only.
func (o *Observer) Recall(q Question) (Report, bool) {
	start := time.Now()
	q = q.withDefaults()
	tiers, err := o.tiersFor(q)
	if err != nil || q.Printed || q.Declared != nil || q.Validate() != nil {
		return Report{}, false
	}
	if q.Resource != "" {
		q.Claim = o.known(q.Claim)
	}
	if q.Resource != "" && q.Resolved.Plural == "" || q.validateEffect() != nil {
		return Report{}, false
	}
	report := o.ask(&q, tiers, start, (*fanout).fromMemory)
	report.ElapsedSeconds = elapsed.Seconds(start)
	return report, report.OK
}

// observe answers q, which has its defaults, by q.Timeout after start.
func (o *Observer) observe(ctx context.Context, q Question, start time.Time) Report {
	report := o.answer(ctx, new(q), start)
	report.finish(&q, start)
	return report
}

func (o *Observer) answer(ctx context.Context, q *Question, start time.Time) Report {
	if q.Resource != "" {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, start.Add(q.Timeout))
		defer cancel()
	}
	tiers, err := o.prepare(ctx, q)
	switch {
	case errors.Is(err, cause.KindUnserved):
		return Report{Verdict: VerdictTimeout}.Because(cause.KindUnserved)
	case err != nil:
		return Refusal(err)
	case q.Printed || q.Declared != nil && q.Expect == ExpectDelete:
		return o.askInSteps(ctx, q, tiers, start)
	}
	return o.ask(q, tiers, start, func(f *fanout) { f.settle(ctx) })
}

// Resolve returns the claim that the members would be asked for q, with its resource resolved. It reads no object.
func (o *Observer) Resolve(ctx context.Context, q Question) (Claim, error) {
	q = q.withDefaults()
	_, err := o.prepare(ctx, &q)
	return q.Claim, err
}

// prepare validates and resolves q, and returns its tiers.
func (o *Observer) prepare(ctx context.Context, q *Question) ([]Tier, error) {
	if err := q.Validate(); err != nil {
		return nil, err
	}
	tiers, err := o.tiersFor(*q)
	if err != nil {
		return nil, err
	}
	if q.Resource != "" {
		*q = o.throughDefinition(*q)
		if q.Claim, err = o.resolve(ctx, q.Claim); err != nil {
			return nil, err
		}
	}
	return tiers, q.validateEffect()
}

// askInSteps answers about an object that was printed, or is to be deleted, which may take several fan-outs.
func (o *Observer) askInSteps(ctx context.Context, q *Question, tiers []Tier, start time.Time) Report {
	if q.Printed {
		return o.observePrinted(ctx, *q, tiers, start).Narrow(q.effectLeftOut(tiers)...)
	}
	return o.observeDeletion(ctx, func() Report { return o.ask(q, tiers, start, func(f *fanout) { f.settle(ctx) }) }, q.Claim)
}

// ask runs the fan-out of a resolved question, and adds what the question itself leaves out.
func (o *Observer) ask(q *Question, tiers []Tier, start time.Time, run func(*fanout)) Report {
	leftOut := q.effectLeftOut(tiers)
	if etcd := indexOf(tiers, Etcd); len(tiers) > 1 && q.Key != "" && len(q.Stopping) == 0 && outsideKubernetes(tiers[etcd], q.Key) {
		tiers, leftOut = tiers[etcd:etcd+1], append(leftOut, cause.NotKubernetes.Error())
	}
	f := o.newFanout(*q, tiers, start)
	run(f)
	return f.answer.Narrow(leftOut...)
}

func outsideKubernetes(etcd Tier, key string) bool {
	store, ok := etcd.(interface{ UnderStoragePrefix(key string) bool })
	return ok && !store.UnderStoragePrefix(key)
}

// tiersFor picks the tiers that must answer. It refuses rather than drop one that the question is about.
func (o *Observer) tiersFor(q Question) ([]Tier, error) {
	tiers := o.tiers
	if q.Tier != "" {
		i := indexOf(tiers, q.Tier)
		if i < 0 {
			return nil, Invalidf("tier", "no %s tier is configured", q.Tier)
		}
		tiers = tiers[i : i+1]
	}
	switch hasEtcd, replicas := indexOf(tiers, Etcd) >= 0, indexOf(tiers, APIServer); {
	case q.Served && replicas < 0:
		return nil, Invalidf("served", "%s", cause.EffectNeedsAPIServers)
	case q.Expect.isDryRun() && replicas < 0:
		return nil, Invalidf("admission", "%s", cause.EffectNeedsAPIServers)
	case q.Expect.isDryRun():
		return tiers[replicas : replicas+1], nil
	case q.Resource != "" && q.Tier == "" && replicas < 0:
		return nil, Invalidf("resource", "%s", cause.NeedsAPIServers)
	case q.UID != "" && !q.Printed && replicas < 0:
		return nil, Invalidf("uid", "%s", cause.UIDNeedsAPIServers)
	case q.Key != "" && q.Tier == APIServer:
		return nil, Invalidf("key", "%s", cause.KeyNotOnAPIServers)
	case q.Key != "" && !hasEtcd:
		return nil, Invalidf("key", "%s", cause.KeyNeedsEtcd)
	case q.ClusterID != 0 && !hasEtcd:
		return nil, Invalidf("tier", "%s", cause.VersionNeedsEtcd)
	}
	return tiers, nil
}

func indexOf(tiers []Tier, name TierName) int {
	return slices.IndexFunc(tiers, func(t Tier) bool { return t.Name() == name })
}

// preferAPIServer returns the tier that can do T; an apiserver knows more about objects than etcd does.
func preferAPIServer[T any](tiers []Tier) (found T, ok bool) {
	for _, tier := range tiers {
		if able, can := tier.(T); can && (!ok || tier.Name() == APIServer) {
			found, ok = able, true
		}
	}
	return found, ok
}
