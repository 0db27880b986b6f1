package health

import (
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

// groupID names the feeds whose versions compare.
type groupID struct {
	tier            observer.TierName
	store, resource string
}

func groupOf(id feed.ID) groupID { return groupID{id.Tier, id.Store, id.Resource} }

// group is what is known of one set of feeds. The Monitor's mu guards it.
type group struct {
	groupID
	members []*member
	// writes holds only what a member with a session still vouches for, since a restore reuses versions.
	writes timeline
	// tried is set once every member has been tried.
	tried bool

	// disputes is in order of version. counted is the highest that divergedRevisions includes.
	disputes          []dispute
	counted           versioner.Version
	divergedRevisions uint64
}

// member is what is known of one feed.
type member struct {
	key string
	// feed is its status at the last look, and listed whether it was there.
	feed   feed.Status
	listed bool

	// live is set while it has a session.
	live    bool
	brokeAt time.Time
	// shown comes from its watch and position from the last look. They outlast
	// a session, for the lag of a member that is down, and go back only with a new one.
	shown, position versioner.Version
	sightings       sightings
	propagation     Histogram

	// lacking is when the first write above lackingAbove was seen. Unlike the timeline, it never gets coarser.
	lacking      time.Time
	lackingAbove versioner.Version
	recentLag    plot

	probe       probeResult
	accusation  *accusation
	wasDiverged bool
}

// has is the version up to which the member is known to have every write, or zero.
// An event counts before a read confirms it, or every last write would look late.
func (m *member) has() versioner.Version { return max(m.shown, m.position) }

func (g *group) member(key string) *member {
	for _, m := range g.members {
		if m.key == key {
			return m
		}
	}
	m := &member{key: key}
	g.members = append(g.members, m)
	return m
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
	who.live, who.shown, who.position, who.lacking = true, start, 0, time.Time{}
	g.withdraw(who)
}

// showed runs for every write on every member.
func (g *group) showed(who *member, s sighting) {
	first, contradicted := s.at, false
	for _, other := range g.members {
		if other == who {
			continue
		}
		if theirs, ok := other.sightings.at(s.version); ok {
			first = earlier(first, theirs.at)
			contradicted = contradicted || theirs.digest != s.digest
		} else if other.live && other.shown >= s.version {
			first = earlier(first, g.writes.firstAbove(s.version-1))
		}
	}
	who.live, who.shown = true, s.version
	who.sightings.add(s)
	who.propagation.add(s.at.Sub(first))
	if !who.wasDiverged {
		g.writes.add(s.version, s.at)
	}
	if contradicted {
		g.dispute(s)
	}
}

func (g *group) broke(who *member, now time.Time) {
	if !who.live {
		return
	}
	// It may be gone for long: pin down what it lacks while that is still known.
	g.lag(who, now)
	who.live, who.brokeAt, who.sightings = false, now, nil
	vouched := g.vouched()
	g.writes.forgetAbove(vouched)
	g.counted = min(g.counted, vouched)
}

// vouched is the highest version of any sound member with a session.
func (g *group) vouched() (v versioner.Version) {
	for _, m := range g.members {
		if m.live && m.listed && !m.wasDiverged {
			v = max(v, m.has())
		}
	}
	return v
}

// saw takes in the status of one feed.
func (g *group) saw(st feed.Status) {
	key := st.Endpoint
	if key == "" { // an unstarted member has no address yet
		key = st.Member.ID + " " + st.Member.Name
	}
	m := g.member(key)
	m.feed, m.listed = st, true
	// A status may be from before a break that Listen has heard of already.
	if position := max(st.Position, st.Shown); position != 0 && (m.live || st.LastHeard.After(m.brokeAt)) {
		m.live, m.position = true, position
	}
}

// update follows a look at all the feeds. It returns the divergence that has begun, if any.
func (g *group) update(now time.Time) (Divergence, bool) {
	for _, m := range g.members {
		if !m.listed {
			g.withdraw(m)
		}
	}
	// A feed may begin just before its tier lists it.
	g.members = slices.DeleteFunc(g.members, func(m *member) bool { return !m.listed && !m.live })
	g.tried = g.tried || !slices.ContainsFunc(g.members, func(m *member) bool { return !m.feed.Tried })
	g.settleDisputes(now)
	divergence, found := g.newDivergence(now)

	vouched := g.vouched()
	g.writes.forgetAbove(vouched)
	if g.tier == observer.Etcd {
		// Every revision of etcd is a write, watched or not. A cache also moves on without one.
		g.writes.add(vouched, now)
	}
	for _, m := range g.members {
		m.sightings.expire(now)
		if !m.live && m.has() == 0 {
			// Nothing shows that it lacks any of the writes so far.
			m.position = vouched
		}
	}
	return divergence, found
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
	if has < m.probe.owed {
		since = earlier(since, m.probe.owedSince)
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
