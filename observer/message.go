package observer

import (
	"slices"
	"strings"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/versioner"
)

// summary is the message of a report, before it is put into words.
type summary struct {
	verdict Verdict
	// version is asked as text, or "latest".
	version string
	asked   versioner.Version
	expect  Expect
	served  bool
	// advises says that the question is whether members may be stopped.
	advises bool
	states  []tierState
	tallies []tally
	// unfinished says how far the comparisons have got that are still awaited.
	unfinished []*cause.Cause
}

// Words puts first what its reader needs most: for a yes the counts, and for a no what stands in the way.
func (s *summary) Words(to cause.Audience) string {
	parts := s.stopAdvice()
	if s.verdict == VerdictObserved {
		parts = append(parts, s.counts()...)
	}
	for i := range s.tallies {
		b, t := &s.states[i], &s.tallies[i]
		if b.roster.Unknown != nil {
			parts = append(parts, "on "+string(t.Tier)+", "+b.roster.Unknown.Words(to))
		}
		members := t.Members
		if highest := s.highestIfAllShort(t); highest != 0 {
			parts = append(parts, cause.NoneThere(t.Tier.Members(), highest).Words(to))
			members = slices.DeleteFunc(slices.Clone(members), func(m MemberReport) bool { return m.Reason == string(cause.Behind) })
		}
		parts = append(parts, describeMembers(members, to)...)
		switch short := t.tooFewLeft || t.allHeard && t.Observed < t.Required; {
		case b.roster.Unknown != nil:
		case b.rules.Stopping && short && !slices.ContainsFunc(t.Members, blocksYes):
			parts = append(parts, cause.TooFewLeft(t.Tier.Members()).Words(to))
		case t.Required > t.Total:
			parts = append(parts, cause.QuorumAbove(t.Total, t.Tier.Members()).Words(to))
		}
	}
	for _, clause := range s.unfinished {
		if s.verdict == VerdictTimeout {
			parts = append(parts, clause.Words(to))
		}
	}
	if s.verdict == VerdictTimeout && len(s.unfinished) == 0 && slices.ContainsFunc(s.tallies, waitsOnUs) {
		parts = append(parts, cause.StillQueued.Words(to))
	}
	if s.verdict == VerdictMismatch && s.expect == ExpectPresent && slices.ContainsFunc(s.tallies, foundAbsent) {
		parts = append(parts, cause.AcceptAbsent.Words(to))
	}
	if s.verdict == VerdictObserved && s.expect != ExpectDelete && slices.ContainsFunc(s.tallies, foundAbsent) {
		parts = append(parts, "the key or object is absent")
	}
	if s.verdict != VerdictObserved {
		parts = append(parts, s.counts()...)
	}
	if to == cause.API {
		// The command and the page show warnings apart. A program may show the message alone.
		parts = append(parts, s.warnings()...)
	}
	return strings.Join(parts, "; ")
}

// highestIfAllShort returns the furthest position if no member of any tier is known to have
// reached the version, and all of t have answered. Then the version is more suspect than they are.
func (s *summary) highestIfAllShort(t *tally) (highest versioner.Version) {
	if s.verdict != VerdictTimeout {
		return 0
	}
	for i := range s.tallies {
		for _, m := range s.tallies[i].Members {
			switch own := &s.tallies[i] == t; {
			case m.Sampled:
				return 0 // Its position is that of one replica among several.
			case m.ResourceVersion >= s.asked, own && m.Voting && (m.State != StateBehind || m.ResourceVersion == 0):
				return 0
			case own:
				highest = max(highest, m.ResourceVersion)
			}
		}
	}
	return highest
}

func waitsOnUs(t tally) bool {
	return slices.ContainsFunc(t.Members, func(m MemberReport) bool { return m.Voting && queued(m) })
}

func foundAbsent(t tally) bool {
	return slices.ContainsFunc(t.Members, func(m MemberReport) bool { return m.Cause == cause.IsAbsent })
}

func (s *summary) warnings() (all []string) {
	for i := range s.states {
		b := &s.states[i]
		all = union(all, cause.Texts(slices.Concat(b.roster.Warnings, s.tallies[i].warnings))...)
	}
	return all
}

// union appends to list those of more that it lacks.
func union(list []string, more ...string) []string {
	for _, text := range more {
		if !slices.Contains(list, text) {
			list = append(list, text)
		}
	}
	return list
}

// stopAdvice answers a question about stopping in its own words, which a count of members does not.
func (s *summary) stopAdvice() []string {
	var names []string
	for i := range s.tallies {
		for _, m := range s.tallies[i].Members {
			if m.State == StateStopping && m.Cause == nil {
				names = union(names, m.Name)
			}
		}
	}
	switch {
	case !s.advises:
		return nil
	case len(names) > 0 && s.verdict == VerdictObserved:
		return []string{"safe to stop " + strings.Join(names, " and ")}
	case len(names) > 0:
		return []string{"do not stop " + strings.Join(names, " and ")}
	}
	return []string{"do not stop any server"}
}

// counts is one clause, as "version 42 on 3 of 3 etcd members and 2 of 2 replicas", or none if no tier's servers are known.
func (s *summary) counts() []string {
	var counts []string
	var last string
	for i := range s.tallies {
		t := &s.tallies[i]
		if s.states[i].roster.Unknown != nil {
			continue
		}
		what, where := s.subject(t), t.Tier.Count(t.Observed, t.Total, t.Required)
		allSampled := !slices.ContainsFunc(t.Members, func(m MemberReport) bool { return !m.Sampled })
		switch bare := strings.TrimPrefix(what, "version "); {
		case !t.Sampled:
		case !allSampled || t.Required != t.Total:
			where += ", counting a sample of " + t.Sample()
		case t.Observed == t.Total:
			what, where = bare, t.Sample()
		default:
			what, where = bare+" not shown", "all "+t.Sample()
		}
		if what != last {
			where = what + " on " + where
		}
		counts, last = append(counts, where), what
	}
	if len(counts) == 0 {
		return nil
	}
	return []string{strings.Join(counts, " and ")}
}

// subject is what a tier was asked to show.
func (s *summary) subject(t *tally) string {
	what := s.version
	switch {
	case s.expect.IsDryRun():
		return "the sample " + string(s.expect)
	case what != "latest":
		what = "version " + what
	case t.ResourceVersion != 0:
		what += " (" + t.ResourceVersion.String() + ")"
	}
	if s.served && t.Tier == APIServer {
		what += " in effect"
	}
	return what
}

func blocksYes(m MemberReport) bool {
	switch m.State {
	case StateObserved, StatePending, StateStopping:
		return false
	}
	return m.Voting || m.State == StateDiverged
}

// describeMembers names the members in the way, those with the same state and cause together.
func describeMembers(members []MemberReport, to cause.Audience) (clauses []string) {
	var names [][]string
	var first []MemberReport
	for _, m := range members {
		if dependent := m.State == StateStopping && m.Cause != nil; !blocksYes(m) && !dependent {
			continue
		}
		i := slices.IndexFunc(first, func(other MemberReport) bool { return other.State == m.State && causeOf(other, to) == causeOf(m, to) })
		if i < 0 {
			i, first, names = len(first), append(first, m), append(names, nil)
		}
		if names[i] = append(names[i], m.Name); first[i].ResourceVersion != m.ResourceVersion {
			first[i].ResourceVersion = 0 // The report has each one's position.
		}
	}
	for i, m := range first {
		clauses = append(clauses, strings.Join(names[i], ", ")+predicate(m, to, len(names[i])))
	}
	return clauses
}

// causeOf keeps a member that is known by its address from being named twice.
func causeOf(m MemberReport, to cause.Audience) string {
	if label(m.Identity) == m.Name {
		return strings.TrimPrefix(m.Cause.Words(to), m.Name+" ")
	}
	return m.Cause.Words(to)
}

// predicate is what follows the names of that many members.
func predicate(m MemberReport, to cause.Audience, members int) string {
	is, has := " is ", " has "
	if members > 1 {
		is, has = " are ", " have "
	}
	state, why := is+string(m.State), causeOf(m, to)
	switch m.State {
	case StateMismatch, StateExpired, StateDenied:
		// These are about the question or about us, and their causes stand alone, unless they may be withheld.
		if to == cause.Public {
			state = ": " + string(m.State)
		} else if why != "" {
			state = ""
		}
	case StateDiverged:
		state = has + "diverged"
	case StateDuplicate:
		state = is + "a duplicate"
	case StateBehind:
		// A sample's position is that of its furthest replica, and its cause gives that of the others.
		if m.ResourceVersion != 0 && (!m.Sampled || why == "") {
			state += ", at " + m.ResourceVersion.String()
		}
	}
	return strings.TrimSuffix(state+": "+why, ": ")
}

func label(id Identity) string {
	if id.Endpoint == "" || strings.HasSuffix(id.Endpoint, "//"+id.Name) || id.Endpoint == id.Name {
		return id.Name
	}
	return id.Name + " (" + id.Endpoint + ")"
}
