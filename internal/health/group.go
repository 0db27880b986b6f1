package health

import (
	"cmp"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/findings"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

// groupID names the feeds whose versions compare.
type groupID struct {
	tier            observer.TierName
	store, resource string
	// namespace may be a caller's text.
	namespace string
}

func groupOf(id tier.FeedID) groupID { return groupID{id.Tier, id.Store, id.Resource, id.Namespace} }

// group is what is known of one set of feeds. The Monitor's mu guards it.
type group struct {
	groupID
	record  *findings.Record
	members []*member
	// since is when it was first seen. comparedAt is when its last comparison began, if only callers have it watched.
	since, comparedAt time.Time
	// writes holds only what a sound member with a session has, since a restore reuses versions.
	writes timeline
	// tried is set once every member has been tried.
	tried bool

	// conflicts is in order of version. counted is the highest that divergedRevisions includes.
	conflicts         []conflict
	counted           versioner.Version
	divergedRevisions uint64
}

// member is what is known of one feed.
type member struct {
	// endpoint and instance are those of its feed. subject is what findings are about, which outlasts an address.
	endpoint, instance string
	subject            findings.Subject
	// feed is its status at the last refresh, and listed whether it was there.
	feed   tier.FeedStatus
	listed bool

	// live is set while it has a session.
	live    bool
	brokeAt time.Time
	// levelAt is how far the others were when its session began.
	levelAt versioner.Version
	// shown comes from its watch and position from the last refresh. They outlast
	// a session, for the lag of a member that is down, and go back only with a new one.
	shown, position versioner.Version
	events          events
	propagation     Histogram

	// lacking is when the first write above lackingAbove was seen. Unlike the timeline, it never gets coarser.
	lacking      time.Time
	lackingAbove versioner.Version
	recentLag    plot

	probe     probeResult
	duplicate bool

	compared coverage
	// recheck spaces out the comparisons that look for its repair.
	recheck backoff
}

// has is the version up to which the member is known to have every write, or zero.
// An event counts before a read confirms it, or every last write would look late.
func (m *member) has() versioner.Version { return max(m.shown, m.position) }

// identity has the address of its feed, if its tier gives none.
func (m *member) identity() observer.Identity {
	id := m.feed.Member
	id.Endpoint, id.Instance = cmp.Or(id.Endpoint, m.endpoint), m.instance
	return id
}

func (m *member) key() string { return m.endpoint + m.instance }

func (g *group) member(endpoint, instance string) *member {
	for _, m := range g.members {
		if m.endpoint == endpoint && m.instance == instance {
			return m
		}
	}
	m := &member{endpoint: endpoint, instance: instance}
	m.subject = g.subjectOf(m, "")
	g.members = append(g.members, m)
	return m
}

// subjectOf goes by the id on etcd. Of the feeds that show one id, the first has it, as it has the vote.
func (g *group) subjectOf(who *member, id string) findings.Subject {
	s := findings.Subject{Tier: g.tier, Store: g.store, Resource: g.resource, Namespace: g.namespace}
	taken := slices.ContainsFunc(g.members, func(m *member) bool { return m.listed && m.subject.ID == id })
	if g.tier == observer.Etcd && id != "" && !taken {
		s.ID = id
	} else {
		s.Endpoint, s.Instance = who.endpoint, who.instance
	}
	return s
}

func (g *group) began(who *member, start versioner.Version) {
	if !slices.ContainsFunc(g.members, func(m *member) bool { return m.live }) {
		// There may have been a restore, and then where the others stood means nothing.
		for _, m := range g.members {
			if m.has() > start {
				m.shown, m.position = 0, start
			}
		}
	}
	who.levelAt = g.highest()
	who.live, who.shown, who.position, who.lacking = true, start, 0, time.Time{}
}

// showed runs for every write on every member.
func (g *group) showed(who *member, s event) {
	at := s.at()
	first, contradicted := at, false
	for _, other := range g.members {
		if other == who {
			continue
		}
		if theirs, ok := other.events.at(s.version); ok {
			first = earlier(first, theirs.at())
			contradicted = contradicted || theirs.digest != s.digest
		} else if other.live && other.shown >= s.version {
			first = earlier(first, g.writes.firstAbove(s.version-1))
		}
	}
	who.live, who.shown = true, s.version
	who.events.add(s)
	who.propagation.add(at.Sub(first))
	if !g.diverged(who) {
		g.writes.add(s.version, at)
	}
	if contradicted {
		g.addConflict(s)
	}
}

func (g *group) broke(who *member, now time.Time) {
	if !who.live {
		return
	}
	// It may be gone for long: work out what it lacks while that is still known.
	g.lag(who, now)
	who.live, who.brokeAt, who.events = false, now, nil
	g.record.Disconnected(who.subject)
	highest := g.highest()
	g.writes.forgetAbove(highest)
	g.counted = min(g.counted, highest)
}

// highest is the highest version of any sound member with a session.
func (g *group) highest() (v versioner.Version) {
	for _, m := range g.members {
		if m.live && m.listed && !g.diverged(m) {
			v = max(v, m.has())
		}
	}
	return v
}

// saw takes in the status of one feed.
func (g *group) saw(st tier.FeedStatus) {
	key := st.Endpoint
	if key == "" { // it has no address yet, or none of its own
		key = st.Member.ID + " " + st.Member.Name
	}
	m := g.member(key, st.Instance)
	if st.Reconnecting && m.feed.Up {
		// A replica may end connections on purpose. One that answers again at once was never down.
		st.Up, st.State, st.Cause, st.Position = true, m.feed.State, m.feed.Cause, m.feed.Position
	}
	if subject := g.subjectOf(m, st.Member.ID); subject != m.subject {
		m.subject, m.compared, m.recheck = subject, coverage{}, backoff{}
	}
	m.feed, m.listed = st, true
	// A status may be from before a break that Listen has heard of already.
	if position := max(st.Position, st.Shown); position != 0 && !st.Reconnecting && (m.live || st.LastHeard.After(m.brokeAt)) {
		m.live, m.position = true, position
	}
}

// update follows a refresh of all the feeds. It returns the divergence that has begun, if any.
func (g *group) update(now time.Time) (pastDivergence, bool) {
	for _, m := range g.members {
		switch {
		case !m.listed:
		case m.feed.State == observer.StateDiverged:
			g.record.Add(findings.Finding{Subject: m.subject, Source: findings.Backend, Cause: m.feed.Cause})
		default:
			g.record.Clear(m.subject, findings.Backend)
		}
	}
	// A feed may begin just before its tier lists it.
	g.members = slices.DeleteFunc(g.members, func(m *member) bool { return !m.listed && !m.live })
	g.tried = g.tried || !slices.ContainsFunc(g.members, func(m *member) bool { return !m.feed.Tried })
	g.markDuplicates()
	begun, found := g.newDivergence(now, g.settleConflicts(now))

	highest := g.highest()
	g.writes.forgetAbove(highest)
	if g.tier == observer.Etcd {
		// Every revision of etcd is a write, watched or not. A cache also moves on without one.
		g.writes.add(highest, now)
	}
	for _, m := range g.members {
		m.events.expire(now)
		if !m.live && m.has() == 0 {
			// Nothing shows that it lacks any of the writes so far.
			m.position = highest
		}
	}
	return begun, found
}

// lag is the age of the oldest write that m lacks.
func (g *group) lag(m *member, now time.Time) time.Duration {
	has := m.has()
	since := g.writes.firstAbove(has)
	switch {
	case has == 0 && m.lacking.IsZero():
	case !m.live:
		m.lacking = earlier(m.lacking, since)
	case since.IsZero() || has != m.lackingAbove || m.lacking.IsZero():
		m.lacking, m.lackingAbove = since, has
	}
	since = m.lacking
	if has < m.probe.shortOf {
		since = earlier(since, m.probe.shortSince)
	}
	if since.IsZero() {
		return 0
	}
	return now.Sub(since)
}

// earlier treats the zero time as none.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
