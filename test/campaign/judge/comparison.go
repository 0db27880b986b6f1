package judge

import (
	"fmt"
	"slices"
)

func (r *Ruling) checkComparison(l *index, c Comparison) {
	r.Compared++
	inTime := l.stalled(c.Span) <= Patient/2
	var offence Offence
	var reason string
	switch {
	case c.Verdict == "":
		offence, reason = NoAnswer, "it printed no report"
	case c.Damage != Damage{}:
		if offence, reason = l.ruleOnDamage(c, inTime); reason == "" && c.Verdict == Diverged {
			r.Located++
		}
	case c.Verdict == Equal && slices.ContainsFunc(l.Defects, func(d Defect) bool { return l.obstructs(d, c) }):
		offence, reason = FalseYes, "a server could not be compared"
	case c.Verdict == Diverged && !l.during(Corrupts, c.Span):
		offence, reason = FalseAlarm, "no server had diverged"
	case !inTime && c.Verdict != Equal || !l.healthy(c.Span):
	case c.Verdict != Equal:
		offence, reason = FalseAlarm, "the cluster was healthy"
	default:
		r.Cleared++
	}
	if reason != "" {
		r.Violations = append(r.Violations, Violation{Offence: offence, Reason: fmt.Sprintf("diff: %s: %+v", reason, c), When: c.Span})
	}
}

// obstructs reports whether a defect kept a server from being compared. Where replicas are sampled, only etcd is.
func (l *index) obstructs(d Defect, c Comparison) bool {
	isMember := slices.ContainsFunc(l.Voters, func(v Voter) bool { return v.Name == d.Member && v.Tier == Etcd })
	return c.within(d.Span) && d.Flaw != Unready && d.Flaw != Doubted && (isMember || !l.Sampled)
}

// ruleOnDamage wants the damaged server blamed and no other, and its wrong keys listed.
func (l *index) ruleOnDamage(c Comparison, inTime bool) (Offence, string) {
	wrong, shows := l.wrongKeys(c)
	switch {
	case slices.ContainsFunc(c.Blamed, func(name string) bool { return name != c.Damage.Member }):
		return FalseAlarm, "it blamed a sound server"
	// A member that has lost a write goes on to decide transactions otherwise, so more keys may differ.
	case c.Damage.Lost == 0 && slices.ContainsFunc(c.Keys, func(key string) bool { return key != c.Damage.Key }):
		return FalseAlarm, "it listed a sound key"
	case !shows:
	case c.Verdict == Equal:
		return FalseYes, "a server was damaged"
	case !inTime:
	case len(c.Blamed) == 0 || slices.ContainsFunc(wrong, func(key string) bool { return !slices.Contains(c.Keys, key) }):
		return Unnoticed, fmt.Sprintf("it did not name the server and %q", wrong)
	}
	return "", ""
}

// wrongKeys returns the keys that differed throughout, and whether anything was sure to.
func (l *index) wrongKeys(c Comparison) (keys []string, shows bool) {
	if c.Damage.Lost == 0 {
		return []string{c.Damage.Key}, true
	}
	for _, w := range l.eras[l.eraAt(c.Start)].at(c.Damage.Lost) {
		// A second delete makes up for a lost one, in the count of revisions too.
		shows = shows || !w.Delete
		if since := (Span{w.End, c.End}); !l.mayChange(w.Key, false, since) && !l.mayChange(w.Key, true, since) {
			keys, shows = append(keys, w.Key), true
		}
	}
	return keys, shows
}
