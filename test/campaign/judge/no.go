package judge

import "slices"

// mustPass reports whether the question is a true claim, put with time to answer to a cluster that can meet its quorum.
func (l *index) mustPass(q *Question) bool {
	able := l.healthy(q.Span) || slices.ContainsFunc(l.OneDown, func(a Absence) bool { return q.within(a.Span) && q.PassesWithout(a.Member) })
	if !able || q.Timeout-l.stalled(q.Span) < Patient/2 {
		return false
	}
	e := l.eras[l.eraAt(q.End)]
	// A claim about a version to come must pass only if that version came in the first half of its timeout.
	return l.truthOf(q, e) == holds && (q.Version == Latest || e.from(q.Version)[0].End <= q.Start+q.Timeout/2)
}

// ruleOnNo returns what is wrong with a no, if anything.
func (l *index) ruleOnNo(q *Question, mustPass bool) string {
	// The member that is down may be the one that can still show an old version, so it is waited for.
	expired := q.Verdict == Expired || !l.healthy(q.Span)
	switch {
	case q.Verdict == Diverged && l.justRepaired(q), l.aboutLoss(q):
	case mustPass && (!expired || !l.old(q)):
		return "the claim is true and the cluster could meet the quorum"
	case l.during(Corrupts, q.Span):
	case q.Verdict == Diverged:
		return "no server had diverged"
	case q.Verdict == Mismatch && l.truthOf(q, l.eras[l.eraAt(q.End)]) == holds:
		return "the claim is true"
	}
	return ""
}

// aboutLoss reports whether replicas are asked for an event that one of them lost. No repair gives it that event.
func (l *index) aboutLoss(q *Question) bool {
	return q.asks(APIServer) && q.Expect != ExpectReached && slices.ContainsFunc(l.Losses, func(loss Loss) bool {
		return loss.Version == q.Version && loss.Start <= q.End
	})
}
