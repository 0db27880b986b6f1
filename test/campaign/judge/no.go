package judge

import "slices"

// mustPass reports whether the question is a true claim, put with time to answer to a cluster that can meet its quorum.
func (l *index) mustPass(q *Question) bool {
	able := l.healthy(q.Span) || slices.ContainsFunc(l.OneDown, func(a Absence) bool { return q.within(a.Span) && q.PassesWithout(a.Member) })
	if !able || q.Timeout < q.Via.DefaultTimeout() || l.stalled(q.Span) > q.Timeout/2 {
		return false
	}
	e := l.eras[l.eraAt(q.End)]
	// A claim about a version to come must pass only if that version came in the first half of its timeout.
	return l.truthOf(q, e) == holds && (q.Version == Latest || e.from(q.Version)[0].End <= q.Start+q.Timeout/2)
}

func (l *index) ruleOnNo(q *Question, mustPass bool) finding {
	var wrong string
	switch {
	case mustPass:
		wrong = "the claim is true and the cluster could meet the quorum"
	case l.during(Corrupts, q.Span):
		return finding{}
	case q.Verdict == Diverged:
		wrong = "no server had diverged"
	case q.Verdict == Mismatch && l.truthOf(q, l.eras[l.eraAt(q.End)]) == holds:
		wrong = "the claim is true"
	default:
		return finding{}
	}
	return finding{wrong: wrong, limit: l.limitOnNo(q)}
}
