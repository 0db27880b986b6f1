package observer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/elapsed"
	"github.com/rvobserver/rvobserver/internal/core/findings"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// Config says what an Observer looks at.
type Config struct {
	// Tiers holds at most one tier of each name. The caller keeps them running.
	Tiers []Tier
	// MinMembers keeps members that a tier does not list in its total, as unreachable.
	MinMembers map[TierName]int
	// Monitored says that this module's service compares the members, so that no question does.
	Monitored bool
}

// Observer puts questions to tiers. It is safe for concurrent use, and leaves
// nothing running once a call has returned.
type Observer struct {
	tiers []Tier
	// etcd and replicas are among the tiers, or nil.
	etcd       tier.EtcdBackend
	replicas   tier.APIServerBackend
	minMembers map[TierName]int
	monitored  bool
	findings   findings.Record
	stores     storeRecord
}

// New returns an Observer of the given tiers.
func New(cfg Config) (*Observer, error) {
	if len(cfg.Tiers) == 0 {
		return nil, errors.New("nothing to observe: give an etcd or an apiserver tier")
	}
	o := &Observer{tiers: slices.Clone(cfg.Tiers), minMembers: maps.Clone(cfg.MinMembers), monitored: cfg.Monitored}
	o.stores.results, o.stores.running = map[pair]storeResult{}, map[pair]chan struct{}{}
	for _, t := range o.tiers {
		var ok bool
		if t.Name() == Etcd && o.etcd == nil {
			o.etcd, ok = t.(tier.EtcdBackend)
		} else if t.Name() == APIServer && o.replicas == nil {
			o.replicas, ok = t.(tier.APIServerBackend)
		}
		if !ok {
			return nil, fmt.Errorf("tier %q: want at most one etcd and one apiserver tier", t.Name())
		}
	}
	return o, nil
}

// objects is the tier to ask about an object. An apiserver knows more of it than etcd does.
func (o *Observer) objects() Tier {
	if o.replicas != nil {
		return o.replicas
	}
	return o.etcd
}

// Findings returns the record of the members that are known to hold wrong data, which the service's monitor writes.
func (o *Observer) Findings() *findings.Record { return &o.findings }

// Observe answers one question, by its timeout or the end of ctx. Act on
// Report.OK or Report.Err: a question that cannot be asked is a report too.
// If ctx has ended already, no server is asked, and a yes is one that the members' watches have shown.
func (o *Observer) Observe(ctx context.Context, q Question) Report {
	return o.observe(ctx, q.withDefaults(), time.Now()).Narrow(q.dataLeftOut()...)
}

// observe answers q, which has its defaults, by q.Timeout after start.
func (o *Observer) observe(ctx context.Context, q Question, start time.Time) Report {
	if o.compares(&q) {
		var cancel context.CancelFunc
		ctx, cancel = async.WithIdleTimeout(ctx, start, q.Timeout)
		defer cancel()
	} else if q.Resource != "" { // Otherwise only the fan-out can wait, and a yes from memory is spared the timer.
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, start.Add(q.Timeout))
		defer cancel()
	}
	var report Report
	switch tiers, err := o.prepare(ctx, &q); {
	case errors.Is(err, cause.KindUnserved):
		report = Report{Verdict: VerdictTimeout}.Because(cause.KindUnserved)
	case err != nil:
		report = Refusal(err)
	default:
		report = o.ask(ctx, o.newFanout(q, tiers, start))
	}
	if report.Verdict == VerdictInvalid {
		return Report{Verdict: VerdictInvalid}.Because(report.why())
	}
	report.ResourceVersion = cmp.Or(report.ResourceVersion, q.VersionText())
	report.Expect = cmp.Or(report.Expect, q.Expect)
	report.ElapsedSeconds = elapsed.Seconds(start)
	return report
}

// compares reports whether q makes a comparison of its own.
func (o *Observer) compares(q *Question) bool { return q.aboutData() && !q.SkipHash && !o.monitored }

// ask runs a fan-out, and adds what the question itself leaves out. An object that
// was printed, or is to be deleted, may take more than one.
func (o *Observer) ask(ctx context.Context, f fanout) (report Report) {
	q, leftOut := f.q, f.q.effectLeftOut(f.tiers)
	if len(f.tiers) > 1 && q.Key != "" && len(q.Stopping) == 0 && !o.etcd.UnderStoragePrefix(q.Key) {
		f.tiers, leftOut = []Tier{o.etcd}, append(leftOut, cause.NotKubernetes)
	}
	switch {
	case q.Printed:
		report = o.observePrinted(ctx, f)
	case q.Declared != nil && q.Expect == ExpectDelete:
		report = o.observeDeletion(ctx, f)
	default:
		report = f.run(ctx)
	}
	return report.Narrow(leftOut...)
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
	if q.Hash && o.monitored {
		return nil, tier.Invalidf("hash", "%s", cause.HashNotOffered)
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

// tiersFor picks the tiers that must answer. It refuses rather than drop one that the question is about.
func (o *Observer) tiersFor(q Question) ([]Tier, error) {
	tiers := o.tiers
	if q.Tier != "" {
		i := indexOf(tiers, q.Tier)
		if i < 0 {
			return nil, tier.Invalidf("tier", "no %s tier is configured", q.Tier)
		}
		tiers = tiers[i : i+1]
	}
	switch hasEtcd, replicas := indexOf(tiers, Etcd) >= 0, indexOf(tiers, APIServer); {
	case q.Served && replicas < 0:
		return nil, tier.Invalidf("served", "%s", cause.EffectNeedsAPIServers)
	case q.Expect.IsDryRun() && replicas < 0:
		return nil, tier.Invalidf("admission", "%s", cause.EffectNeedsAPIServers)
	case q.Expect.IsDryRun():
		return tiers[replicas : replicas+1], nil
	case q.Resource != "" && q.Tier == "" && replicas < 0:
		return nil, tier.Invalidf("resource", "%s", cause.NeedsAPIServers)
	case q.UID != "" && !q.Printed && replicas < 0:
		return nil, tier.Invalidf("uid", "%s", cause.UIDNeedsAPIServers)
	case q.Key != "" && q.Tier == APIServer:
		return nil, tier.Invalidf("key", "%s", cause.KeyNotOnAPIServers)
	case q.Key != "" && !hasEtcd:
		return nil, tier.Invalidf("key", "%s", cause.KeyNeedsEtcd)
	case q.ClusterID != 0 && !hasEtcd:
		return nil, tier.Invalidf("tier", "%s", cause.VersionNeedsEtcd)
	}
	return tiers, nil
}

func indexOf(tiers []Tier, name TierName) int {
	return slices.IndexFunc(tiers, func(t Tier) bool { return t.Name() == name })
}
