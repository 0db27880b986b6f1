package judge

import "slices"

// mustPass reports whether the question is a true claim, put with time to answer to a cluster that can meet its quorum.
func (l *index) mustPass(q *Question) bool {
	able := l.healthy(q.Span) || q.MajorityOfEtcd() && slices.ContainsFunc(l.OneDown, q.within)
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

// old reports whether a healthy server may be unable to show what happened at the claim's version.
func (l *index) old(q *Question) bool {
	if q.Version == Latest || q.Expect == ExpectReached {
		return false
	}
	if slices.ContainsFunc(l.Compactions, func(c Compaction) bool { return c.At <= q.End && q.Version <= c.Version }) {
		return true
	}
	e := l.eras[l.eraAt(q.End)]
	// A fault may have rebuilt a cache, which then has no history.
	if q.asks(APIServer) && !l.healthy(Span{e.from(q.Version)[0].Start, q.End}) {
		return true
	}
	// The gate does not replay etcd that far back, and a key needs no replay.
	far := e.from(q.Version + longestReplay)
	return q.Key == "" && q.asks(Etcd) && len(far) > 0 && far[0].Start <= q.End+maxStaleness
}
