package observer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// VerdictEqual is what a comparison has in place of VerdictObserved: every member was read, and none differs.
const VerdictEqual Verdict = "equal"

// DiffReport is the result of a comparison. Its JSON form is the output of diff -o json.
type DiffReport struct {
	// OK is true for VerdictEqual alone. The other verdicts are diverged, mismatch, timeout, unavailable and invalid.
	OK             bool    `json:"ok"`
	Verdict        Verdict `json:"verdict"`
	ElapsedSeconds float64 `json:"elapsedSeconds"`
	Message        string  `json:"message"`
	// Warnings say what else was noticed.
	Warnings []string    `json:"warnings,omitempty"`
	Scopes   []DiffScope `json:"scopes,omitempty"`
	// Total counts the differences, of which Differences lists up to DiffOptions.Limit.
	Total       int          `json:"total"`
	Differences []Difference `json:"differences,omitempty"`

	cause cause.Text
	// narrowed is what the Message of equal says was not compared.
	narrowed []*cause.Cause
	// unfinished says how far it had got, if time ran out.
	unfinished *cause.Cause
}

// Err is nil when all agree. Otherwise it is as Report.Err.
func (r DiffReport) Err() error {
	if r.OK {
		return nil
	}
	return Report{Verdict: r.Verdict, Message: r.Message}.Err()
}

// For is Report.For. The copy for the public has no key either. For this module's command and service only.
func (r DiffReport) For(to cause.Audience) DiffReport {
	if r.cause != nil {
		r.Message, r.cause = r.cause.Words(to), nil
	}
	r.Scopes = slices.Clone(r.Scopes)
	for i := range r.Scopes {
		s := &r.Scopes[i]
		s.Members = membersFor(s.Members, to)
		if to == cause.Public {
			s.EarliestKey, r.Differences = "", nil
		}
	}
	return r
}

// conclude gives the verdict that the scopes add up to.
func (r *DiffReport) conclude(limit int) {
	r.Verdict = VerdictEqual
	for _, s := range r.Scopes {
		r.Total += s.Differences
		r.Verdict = overriding(r.Verdict, verdictOf(s))
	}
	if limit > 0 {
		r.Differences = r.Differences[:min(len(r.Differences), limit)]
	}
	r.OK, r.cause = r.Verdict == VerdictEqual, diffSummary(r.Scopes)
	if r.OK {
		for _, clause := range union(nil, cause.Texts(r.narrowed)...) {
			r.cause = cause.New("%s; %s", r.cause, clause)
		}
	}
	if r.unfinished != nil && slices.ContainsFunc(r.Scopes, func(s DiffScope) bool { return len(named(s, StatePending)) > 0 }) {
		r.cause = cause.New("%s; %s", r.cause, r.unfinished)
	}
	r.Message = r.cause.Words(cause.API)
}

func verdictOf(s DiffScope) Verdict {
	switch n := len(s.Members); {
	case len(named(s, StateDiverged)) > 0:
		return VerdictDiverged
	case len(named(s, StateDenied))+len(named(s, StateDuplicate)) > 0, len(named(s, StateUnreachable)) == n:
		return VerdictUnavailable
	case len(named(s, StateEqual)) < n:
		return VerdictTimeout
	}
	return VerdictEqual
}

func named(s DiffScope, state State) (names []string) {
	for _, m := range s.Members {
		if m.State == state {
			names = append(names, m.Name)
		}
	}
	return names
}

// diffSummary is the message of a DiffReport, before it is put into words.
type diffSummary []DiffScope

// Words gives what was found in each etcd cluster and in the caches, who was not compared, and what to do.
func (scopes diffSummary) Words(to cause.Audience) string {
	var parts []string
	caches := DiffScope{Tier: APIServer, Finished: true}
	var resources int
	for _, s := range scopes {
		if s.Tier == Etcd {
			parts = append(parts, describeScope(s, strings.TrimSuffix("etcd of "+s.Resource, " of "), "key", to)...)
		} else {
			absorb(&caches, s)
			resources++
		}
	}
	if resources > 0 {
		parts = append(parts, describeScope(caches, "the caches of "+counted(resources, "resource"), "object", to)...)
	}
	return strings.Join(parts, "; ")
}

// absorb adds another resource's caches. A replica keeps its worst state.
func absorb(s *DiffScope, other DiffScope) {
	s.Compared, s.Differences = s.Compared+other.Compared, s.Differences+other.Differences
	s.Finished = s.Finished && other.Finished
	s.Earliest = min(cmp.Or(s.Earliest, other.Earliest), cmp.Or(other.Earliest, s.Earliest))
	for _, m := range other.Members {
		switch i := slices.IndexFunc(s.Members, func(known MemberReport) bool { return known.Name == m.Name }); {
		case i < 0:
			s.Members = append(s.Members, m)
		case tier.Worse(m.State, s.Members[i].State):
			s.Members[i] = m
		}
	}
}

func describeScope(s DiffScope, where, noun string, to cause.Audience) (parts []string) {
	sound, wrong := named(s, StateEqual), named(s, StateDiverged)
	var unread []MemberReport
	for _, m := range s.Members {
		byDifferences := m.State == StateDiverged && s.Differences+s.Renumbered > 0 && m.Reason != string(cause.OtherCluster)
		if m.State != StateEqual && m.State != StatePending && !byDifferences {
			m.Voting = true // A learner that was not read is in the way too.
			unread = append(unread, m)
		}
	}
	voteless := func(m MemberReport) bool { return !m.Voting }
	voters := DiffScope{Members: slices.DeleteFunc(slices.Clone(s.Members), voteless)}
	soundVoters, members := len(named(voters, StateEqual)), strings.TrimPrefix(s.Tier.Members(), string(s.Tier)+" ")
	if learners := len(sound) - soundVoters; learners > 0 {
		members += " and " + counted(learners, "learner")
	}
	agree := fmt.Sprintf("%d of %d %s agree", soundVoters, len(voters.Members), members)
	switch {
	case s.Differences+s.Renumbered > 0:
		found, earliest := extent(s, where, noun, to)
		parts = slices.Concat([]string{found}, advice(s, sound, wrong), []string{earliest})
	case len(sound) == 0:
		parts = append(parts, "in "+where+", nothing was compared to the end")
	case s.ByHash:
		parts = append(parts, "in "+where+", "+agree+" by their hashes")
	default:
		parts = append(parts, "in "+where+", "+agree+" on "+counted(int(s.Compared), noun))
	}
	parts = append(parts, describeMembers(unread, to)...)
	if !s.Finished && len(wrong) > 0 {
		parts = append(parts, "not all "+s.Tier.Members()+" were read to the end, so more may differ")
	}
	return parts
}

func extent(s DiffScope, where, noun string, to cause.Audience) (found, earliest string) {
	found = fmt.Sprintf("in %s, differences in %d of %s", where, s.Differences, counted(int(s.Compared), noun))
	earliest = fmt.Sprint("the earliest version that differs is ", s.Earliest)
	switch {
	case s.Differences == 0:
		found = fmt.Sprintf("in %s, the values agree, and the revisions differ for %d of %s", where, s.Renumbered, counted(int(s.Compared), noun))
		if to != cause.Public {
			earliest += ", of " + s.EarliestKey.String()
		}
	case s.Renumbered > 0:
		found += fmt.Sprintf(", and in the revisions alone of %d more", s.Renumbered)
	}
	return found, earliest
}

func blames(s DiffScope, reason cause.Reason) bool {
	return slices.ContainsFunc(s.Members, func(m MemberReport) bool { return m.Reason == string(reason) })
}

func advice(s DiffScope, sound, wrong []string) []string {
	names := func(list []string) string { return strings.Join(list, ", ") }
	tied := blames(s, cause.Tied)
	switch {
	case len(wrong) == 0 || blames(s, cause.OtherCluster):
		return nil
	case s.Tier == APIServer && (tied || blames(s, cause.Contradicted)):
		return []string{"the replicas' etcd members disagree: compare those with --endpoints, repair them, and then restart the replicas"}
	case s.Tier == APIServer:
		return []string{"etcd is the truth: restart " + names(wrong)}
	case tied:
		return []string{"no side has a majority: bring back any member that is missing, or find out from the keys which side is right, before you replace any"}
	case len(sound) == 0:
		return []string{"each of " + names(wrong) + " is outvoted on some key: save a snapshot of each, and write those keys again"}
	}
	return []string{"keep clients off " + names(wrong) + ": remove, empty and add each again, one at a time", "the majority is with " + names(sound)}
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
