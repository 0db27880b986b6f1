package health

import (
	"cmp"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/findings"
	"github.com/rvobserver/rvobserver/observer"
)

const (
	// restartEvery is how often the restarts of one member lead to a comparison, at most.
	restartEvery = time.Minute
	// longestPause leaves time to see a repair, or a right that was granted, within a minute.
	shortestPause, longestPause = time.Second, 40 * time.Second
)

// coverage is how far one member has been compared, and when it may be next.
type coverage struct {
	findings.Comparison
	// restarts counts the signs of one. A comparison that it overlaps shows nothing.
	restarts int
	// begun is set once any comparison has. restarted is set from a restart after that until the next one begins.
	begun, restarted bool
	// restartComparedAt is when a comparison last began because of a restart.
	restartComparedAt time.Time
	// spared says that a restart has not put off a comparison as it would have, since one last succeeded.
	spared bool
	// alone says that it had no other etcd voter to differ from.
	alone bool
	retry backoff
}

func (c *coverage) due(wanted findings.Coverage) bool {
	return c.Coverage < wanted && c.retry.due() && !c.PutOff()
}

// mayHaveRestarted reports whether that is news.
func (c *coverage) mayHaveRestarted() bool {
	c.restarts++
	if !c.begun || c.restarted && c.Coverage <= findings.Outdated {
		return false
	}
	c.restarted, c.NotBefore = true, c.restartComparedAt.Add(restartEvery)
	// With no earlier comparison to go by, latest would wait out the minute. A repair by a snapshot looks like two restarts.
	if c.Coverage == findings.Uncompared && c.PutOff() && !c.spared {
		c.NotBefore, c.spared = time.Time{}, true
	}
	c.Coverage, c.retry, c.State, c.Cause = min(c.Coverage, findings.Outdated), backoff{}, "", nil
	return true
}

// forget has the member compared at once, however lately it was, and voids a comparison that is under way.
func (c *coverage) forget() {
	c.restarts++
	c.Comparison, c.retry = findings.Comparison{}, backoff{}
}

// forgetCaches needs m.mu.
func (m *Monitor) forgetCaches() {
	for _, g := range m.groups {
		for _, who := range g.members {
			if g.tier == observer.APIServer {
				who.compared.forget()
			}
		}
	}
}

// suspectRestore puts off no comparison once most voters of an etcd are down or may have restarted.
// A restore looks like that, and the caches outlive it. The caller holds m.mu.
func (m *Monitor) suspectRestore(g *group) {
	broken := slices.DeleteFunc(slices.Clone(g.members), func(who *member) bool {
		unbroken := who.live && !who.compared.restarted && who.compared.Coverage != findings.Outdated
		return unbroken || g.isLearner(who) || who.duplicate
	})
	if 2*len(broken) < g.voters() {
		return
	}
	for _, who := range broken {
		who.compared.forget()
	}
	m.forgetCaches()
}

// begin reports whether this is the first try since the member joined or restarted, be it for the sake of another.
func (c *coverage) begin() (first bool) {
	first = c.restarted || !c.begun
	if c.restarted && !c.PutOff() {
		c.restartComparedAt = time.Now()
	}
	c.begun, c.restarted = true, false
	return first
}

func (c *coverage) succeeded(got findings.Coverage, alone bool, narrowed []*cause.Cause) {
	if got >= c.Coverage || c.alone {
		c.Coverage, c.Narrowed, c.retry, c.State, c.Cause = got, narrowed, backoff{}, "", nil
		c.NotBefore, c.alone, c.spared = time.Time{}, alone, false
	}
}

// doubtLoners takes back the coverage of a member that was compared with nobody, if there is somebody.
func (g *group) doubtLoners() {
	for _, who := range g.members {
		isPeer := func(m *member) bool { return m != who && !g.isLearner(m) && m.compared.Coverage >= findings.Versions }
		if c := &who.compared; c.alone && slices.ContainsFunc(g.members, isPeer) {
			c.Coverage, c.alone = findings.Uncompared, false
			c.retry.delay(0)
		}
	}
}

// failed blames a member only at the second try, since at the first it may have come late.
func (c *coverage) failed(state observer.State, why *cause.Cause, took time.Duration) {
	c.retry.delay(took)
	if c.State, c.Cause = state, why; c.retry.tries == 1 && state != observer.StateDenied && state != observer.StateDiverged {
		c.State = observer.StatePending
	}
}

// gap says what the status cannot say of a member, if anything.
func (c *coverage) gap(name string, of observer.TierName) *cause.Cause {
	switch {
	case c.Coverage >= findings.Versions:
		return nil
	case c.Cause != nil && c.Cause.Reason != cause.Queued:
		return cause.NotCompared(name, c.Cause)
	case c.Coverage == findings.Outdated:
		return cause.ComparedBeforeRestart(name)
	}
	return cmp.Or(c.Cause, cause.NotYetCompared(of.Members()))
}

// publishCoverage shows the questions how far each member has been compared. The caller holds m.mu.
func (m *Monitor) publishCoverage() {
	var all []findings.Comparison
	for _, g := range m.groups {
		for _, who := range g.members {
			c := who.compared.Comparison
			c.Subject = who.subject
			all = append(all, c)
		}
	}
	m.record.SetComparisons(all)
}

// backoff spaces out the comparisons that bring nothing new.
type backoff struct {
	tries int
	next  time.Time
}

func (b *backoff) due() bool { return !time.Now().Before(b.next) }

// delay follows a try that took that long.
func (b *backoff) delay(took time.Duration) {
	b.next = time.Now().Add(max(min(shortestPause<<min(b.tries, 10), longestPause), took))
	b.tries++
}
