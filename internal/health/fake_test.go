package health

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/findings"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

// eitherTier lets a fake pass for either tier. What a test does not define, it must not call.
type eitherTier interface {
	tier.EtcdBackend
	tier.APIServerBackend
}

// fakeTier plays a tier and the observer of it, for tests of timing. Its members start at version 10.
type fakeTier struct {
	eitherTier
	lock    tier.StoredLock
	lockErr error
	record  findings.Record
	t       *testing.T
	name    observer.TierName
	monitor *Monitor

	mu      sync.Mutex
	members []*fakeMember
	// committed is the newest write.
	committed versioner.Version
	// canaries counts the writes, tidied their removals, and canaryErr fails them.
	canaries, tidied int
	canaryErr        error
	asked            []observer.Question
	// compared has the depth of each comparison so far, and takes how long those of a depth last.
	compared  []tier.Depth
	takes     map[tier.Depth]time.Duration
	comparing atomic.Int32
}

type fakeMember struct {
	tier.FeedStatus
	// held keeps writes from it, cutOff fails its consistent reads too, and silent stops its heartbeats.
	held, cutOff, silent bool
	// unwatched members move by heartbeat alone.
	unwatched bool
	// damaged members have diverged in any key that a question names.
	damaged bool
	// unnamed keeps a comparison from naming a wrong key, and forbids refuses it.
	unnamed, forbids bool
	// says, if set, is its answer to every question.
	says observer.State
}

// newFake returns members m0, m1 and so on, of configmaps on the apiserver tier.
func newFake(t *testing.T, name observer.TierName, size int, cfg Config) *fakeTier {
	resource := ""
	if name == observer.APIServer {
		resource, cfg.Resources = "configmaps", []string{"configmaps"}
	}
	f := &fakeTier{t: t, name: name, committed: 10}
	f.monitor = New(cfg, f, f)
	for i := range size {
		f.join(fmt.Sprint("m", i), resource)
	}
	return f
}

// startFake is newFake with the Monitor running and settled.
func startFake(t *testing.T, name observer.TierName, size int, cfg Config) *fakeTier {
	f := newFake(t, name, size, cfg)
	f.run()
	pass(time.Second)
	return f
}

func (f *fakeTier) run() {
	background(f.t, f.monitor.Run)
}

func background(t *testing.T, run func(context.Context)) {
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { run(t.Context()) })
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (f *fakeTier) change(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

func (f *fakeTier) join(name, resource string) *fakeMember {
	m := &fakeMember{}
	f.change(func() {
		m.FeedID = tier.FeedID{Tier: f.name, Resource: resource, Endpoint: fmt.Sprint("https://member", len(f.members))}
		m.Member = observer.Identity{Name: name, Endpoint: m.Endpoint, Voting: true}
		f.members = append(f.members, m)
	})
	f.begin(m, f.committed)
	return m
}

func (f *fakeTier) begin(m *fakeMember, at versioner.Version) {
	f.change(func() { m.Up, m.Tried, m.State, m.Position, m.Shown = true, true, "", at, at })
	f.monitor.Listen(tier.FeedEvent{Feed: m.FeedID, Kind: tier.Began, Version: at})
}

func (f *fakeTier) stop(members ...*fakeMember) {
	for _, m := range members {
		f.change(func() { m.Up, m.State, m.Position, m.Shown = false, observer.StateUnreachable, 0, 0 })
		f.monitor.Listen(tier.FeedEvent{Feed: m.FeedID, Kind: tier.Broke, Gone: true})
	}
}

func (f *fakeTier) show(m *fakeMember, v versioner.Version, digest uint64) {
	f.change(func() { m.Position, m.Shown = v, v })
	if !m.unwatched {
		f.monitor.Listen(tier.FeedEvent{Feed: m.FeedID, Kind: tier.Showed, Version: v, Digest: digest})
	}
}

// write commits a version, and shows it on every member that can get it. The odd ones show something else.
func (f *fakeTier) write(odd ...*fakeMember) {
	f.change(func() { f.committed++ })
	for _, m := range f.members {
		switch {
		case !m.Up || m.held || m.silent:
		case slices.Contains(odd, m):
			f.change(func() { m.damaged = true })
			f.show(m, f.committed, 2)
		default:
			f.show(m, f.committed, 1)
		}
	}
}

func (f *fakeTier) Name() observer.TierName { return f.name }

func (f *fakeTier) Findings() *findings.Record { return &f.record }

func (f *fakeTier) Expand(context.Context, string) ([]string, []*cause.Cause) { return nil, nil }

func (f *fakeTier) KeysAt(context.Context, versioner.Version) ([]string, bool, error) {
	return []string{"k"}, true, nil
}

// Diff takes a minute.
func (f *fakeTier) Diff(ctx context.Context, opts observer.DiffOptions) observer.DiffReport {
	return observer.DiffReport{Scopes: f.compare(ctx, opts, time.Minute).Scopes}
}

func (f *fakeTier) CompareTier(ctx context.Context, _ observer.TierName, opts observer.DiffOptions) (tier.Comparison, *cause.Cause) {
	if !opts.OpenEnded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, opts.Timeout)
		defer cancel()
	}
	var takes time.Duration
	f.change(func() { takes = f.takes[opts.Depth] })
	if result := f.compare(ctx, opts, takes); ctx.Err() == nil {
		return result, nil
	}
	return tier.Comparison{}, cause.BarelyCompared(f.name.Members())
}

// compare has equal hashes settle it, unless it takes time. Damage shows in the values alone then.
func (f *fakeTier) compare(ctx context.Context, opts observer.DiffOptions, takes time.Duration) tier.Comparison {
	if f.comparing.Add(1) > 1 && f.name == observer.Etcd {
		f.t.Error("two comparisons at once")
	}
	defer f.comparing.Add(-1)
	f.change(func() { f.compared = append(f.compared, opts.Depth) })
	if takes > 0 && !async.Pause(ctx, takes) {
		return tier.Comparison{}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	scope := observer.DiffScope{Tier: f.name, Finished: true, ByHash: takes == 0}
	for _, m := range f.members {
		if !m.Up || !opts.Includes(m.Member) || len(opts.Resources) > 0 && m.Resource != opts.Resources[0] {
			continue
		}
		if m.Namespace != opts.Namespace || !m.Member.Voting && opts.Depth != tier.Everything {
			continue
		}
		said := observer.MemberReport{Identity: m.Member, State: observer.StateEqual}
		if m.forbids {
			said.Set(observer.StateDenied, cause.New("permission denied"))
		} else if m.damaged && (takes == 0 || opts.Depth != tier.Versions) {
			said.Set(diverged, cause.OtherContents("the rest"))
			scope.ByHash = false
			if !m.unnamed {
				scope.EarliestKey = "k"
			}
		}
		scope.Resource, scope.Members = m.Resource, append(scope.Members, said)
	}
	if both := scope.Members; len(both) == 2 && votersIn(scope, diverged) == 1 {
		both[0].Set(diverged, cause.InATie(cause.KeysDiffer))
		both[1].Set(diverged, cause.InATie(cause.KeysDiffer))
	}
	return tier.Comparison{Scopes: []observer.DiffScope{scope}}
}

func (f *fakeTier) Feeds() (feeds []tier.FeedStatus) {
	f.change(func() {
		for _, m := range f.members {
			if m.Up && !m.silent {
				m.LastHeard = time.Now()
			}
			feeds = append(feeds, m.FeedStatus)
		}
	})
	return feeds
}

func (f *fakeTier) Canary(_ context.Context, where string) (claim observer.Claim, tidy func(context.Context), err error) {
	f.change(func() {
		f.canaries, claim, err = f.canaries+1, observer.Claim{Version: f.committed, Key: where}, f.canaryErr
	})
	if err != nil {
		return observer.Claim{}, nil, err
	}
	return claim, func(ctx context.Context) {
		if ctx.Err() == nil {
			f.change(func() { f.tidied++ })
		}
	}, nil
}

func (f *fakeTier) Observe(ctx context.Context, q observer.Question) observer.Report {
	var target versioner.Version
	f.change(func() { target, f.asked = f.committed, append(f.asked, q) })
	ctx, cancel := context.WithTimeout(ctx, q.Timeout)
	defer cancel()
	for {
		r := f.standing(q.Claim, target)
		if !r.OK && q.Progress != nil {
			q.Progress(r)
		}
		if r.Verdict != observer.VerdictTimeout || !async.Pause(ctx, 100*time.Millisecond) {
			return r
		}
	}
}

func (f *fakeTier) standing(c observer.Claim, target versioner.Version) observer.Report {
	f.mu.Lock()
	defer f.mu.Unlock()
	r := observer.Report{Verdict: observer.VerdictObserved}
	t := observer.TierReport{Tier: f.name, Resource: c.Resource, ResourceVersion: target}
	for _, m := range f.members {
		if c.Resource != "" && m.Resource != c.Resource {
			continue
		}
		said := observer.MemberReport{Identity: m.Member, State: observer.StateObserved, ResourceVersion: m.Position}
		switch {
		case !m.Up:
			said.State = observer.StateUnreachable
		case m.says != "":
			said.State, said.Cause = m.says, cause.New("so it says")
		case m.damaged && c.Key != "":
			said.State = observer.StateDiverged
		case m.cutOff:
			said.State, said.Cause = observer.StateBehind, cause.Leaderless
		case m.held && m.Position < target:
			said.State = observer.StateBehind
		}
		if said.State == observer.StateDiverged {
			r.Verdict = observer.VerdictDiverged
		} else if said.State != observer.StateObserved && m.Member.Voting && r.Verdict == observer.VerdictObserved {
			r.Verdict = observer.VerdictTimeout
		}
		if said.State == observer.StateObserved {
			t.Observed++
		} else {
			r = r.Because(cause.New("%s: %s", said.Name, said.State))
		}
		t.Members = append(t.Members, said)
	}
	r.OK, r.Tiers = r.Verdict == observer.VerdictObserved, []observer.TierReport{t}
	return r
}

// want checks the states of the first tier's members, and whether the cluster is healthy.
func (f *fakeTier) want(healthy bool, states ...observer.State) {
	f.t.Helper()
	status := f.monitor.Status()
	var got []observer.State
	for _, m := range status.Tiers[0].Members {
		got = append(got, m.State)
	}
	if status.Healthy != healthy || !slices.Equal(got, states) {
		f.t.Errorf("healthy %v with %v, want %v with %v", status.Healthy, got, healthy, states)
	}
}

// wantLag checks the lag of the first tier's members, in seconds, to within slack.
func (f *fakeTier) wantLag(slack float64, lags ...float64) {
	f.t.Helper()
	for i, m := range f.monitor.Status().Tiers[0].Members {
		if off := m.LagSeconds - lags[i]; off < -slack || off > slack || lags[i] == 0 && off != 0 {
			f.t.Errorf("%s lags by %v s, want %v", m.Name, m.LagSeconds, lags[i])
		}
	}
}

func (f *fakeTier) wantDivergedRevisions(want uint64) {
	f.t.Helper()
	if got := f.monitor.Status().Tiers[0].DivergedRevisions; got != want {
		f.t.Errorf("%d diverged revisions, want %d", got, want)
	}
}

const (
	current     = StateCurrent
	behind      = observer.StateBehind
	unreachable = observer.StateUnreachable
	diverged    = observer.StateDiverged
	pending     = observer.StatePending
)

// bubble runs a subtest on a fake clock.
func bubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}
