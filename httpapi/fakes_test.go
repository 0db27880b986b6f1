package httpapi_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/findings"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/internal/health"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

// What the fake tier makes of a version. All others are on every member.
const (
	mismatched = "10"
	expired    = "11"
	diverged   = "12"
	denied     = "13"
	// held is on two of the three members, until release. So is latest.
	held = "50"
)

const fakeWarning = "these members are made up"

type fakeTier struct {
	tier.EtcdBackend
	members  []tier.Member
	released chan struct{}
	// waiting counts the questions that wait on the held member.
	waiting atomic.Int64
}

func (*fakeTier) ReadLock(context.Context) (tier.StoredLock, error) { return tier.StoredLock{}, nil }

// compared is what a monitor would say of the members.
func (t *fakeTier) compared() (all []findings.Comparison) {
	for _, m := range t.members {
		subject := findings.Subject{Tier: t.Name(), ID: m.Describe().ID}
		all = append(all, findings.Comparison{Subject: subject, Coverage: findings.Values})
	}
	return all
}

func newFakeTier() *fakeTier {
	t := &fakeTier{released: make(chan struct{})}
	for _, name := range []string{"m0", "m1", "m2"} {
		t.members = append(t.members, &fakeMember{t, observer.Identity{
			Name: name, ID: "8e9e05c5216469" + name, Endpoint: "https://" + name + ".example:2379", Voting: true,
		}})
	}
	return t
}

func (t *fakeTier) Name() observer.TierName { return observer.Etcd }
func (t *fakeTier) release()                { close(t.released) }

func (t *fakeTier) Members(tier.Question) (tier.Roster, error) {
	return tier.Roster{Members: t.members, Voters: len(t.members), Warnings: []*cause.Cause{cause.New(fakeWarning)}}, nil
}

func (t *fakeTier) Resolve(_ context.Context, c observer.Claim) (observer.Claim, error) {
	return c, nil
}

type fakeMember struct {
	tier *fakeTier
	id   observer.Identity
}

func (m *fakeMember) Describe() observer.Identity { return m.id }

func (m *fakeMember) Recall(c observer.Claim) (tier.Evidence, bool) {
	var state observer.State
	switch c.Version.String() {
	case mismatched:
		state = observer.StateMismatch
	case expired:
		state = observer.StateExpired
	case diverged:
		state = observer.StateDiverged
	case denied:
		state = observer.StateDenied
	case held, "0": // latest
		if m.id.Name == "m2" {
			state = observer.StateBehind
		}
	}
	switch state {
	case "":
		return seen(c.Version), true
	case observer.StateBehind:
		return tier.Evidence{State: state, Position: 40, Cause: cause.Leaderless}, true
	}
	// A member may quote the claim, and not always as it was given.
	return tier.Evidence{State: state, Position: 40, Cause: cause.New("cannot show %s", cause.Private(fmt.Sprintf("%.9q", c.Key+c.Name)))}, true
}

func (m *fakeMember) Observe(ctx context.Context, c observer.Claim, report func(tier.Evidence)) {
	e, _ := m.Recall(c)
	if report(e); e.State != observer.StateBehind {
		return
	}
	m.tier.waiting.Add(1)
	defer m.tier.waiting.Add(-1)
	select {
	case <-m.tier.released:
		report(seen(c.Version))
	case <-ctx.Done():
	}
}

func seen(v versioner.Version) tier.Evidence {
	return tier.Evidence{State: observer.StateObserved, Basis: observer.ByEvent, Event: observer.Modified, Position: v}
}

// fakeMonitor shows all that it is given, so that what a real one would drop is seen too.
type fakeMonitor struct {
	name     string
	mu       sync.Mutex
	recorded []observer.Report
}

func (m *fakeMonitor) Record(r observer.Report) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.recorded = append(m.recorded, r)
}

func (m *fakeMonitor) failures() []observer.Report {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.recorded)
}

func (m *fakeMonitor) Status() health.Status {
	return health.Status{
		Cluster: m.name, Time: time.Now(),
		Tiers: []health.TierStatus{}, FailedChecks: []health.FailedCheck{},
		Canary: &health.CanaryStatus{IntervalSeconds: 30, EnabledSince: time.Now(), Verdict: observer.VerdictTimeout, Message: "m2 is behind"},
		Scrub:  &health.ScrubStatus{IntervalSeconds: 3600, EnabledSince: time.Now(), Postponed: "m2 is behind", Verdict: observer.VerdictEqual, Message: "3 of 3 members agree"},
		Divergences: []health.Divergence{
			{Time: time.Now(), Tier: observer.Etcd, ResourceVersion: 12, Members: []string{"m1"}, Message: "it shows other changes"},
		},
	}
}
