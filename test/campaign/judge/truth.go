package judge

import "slices"

// truth is what the writes say of a claim.
type truth int

const (
	unknown truth = iota
	untrue
	holds
)

func (c Claim) accepts(w *Write) bool {
	switch {
	case c.Key != "" && c.Key != w.Key,
		c.asks(APIServer) && (!w.Object || c.UID != "" && w.UID != "" && c.UID != w.UID):
		return false
	case c.Expect == ExpectAny:
		return true
	}
	return w.Delete == (c.Expect == ExpectDelete)
}

func (l *index) truthOf(q *Question, e era) truth {
	switch at := e.at(q.Version); {
	case q.Version == Latest:
		return l.truthOfLatest(q, e)
	case q.Version > l.highest+maxUnrecorded:
		return untrue
	case q.Expect == ExpectReached, q.Expect == ExpectAny && q.Key == "" && !q.asks(APIServer):
		if len(e.from(q.Version)) > 0 {
			return holds
		}
	case slices.ContainsFunc(at, q.accepts):
		return holds
	case len(at) > 0, q.Key != "" && !slices.ContainsFunc(l.attempts[q.Key], func(w *Write) bool {
		return w.Version == 0 && w.Start <= q.End && q.accepts(w)
	}):
		return untrue
	}
	return unknown
}

// truthOfLatest has something to decide only when the claim is that a key is absent.
func (l *index) truthOfLatest(q *Question, e era) truth {
	if q.Expect != ExpectDelete {
		return holds
	}
	absent, since := true, Span{End: q.End}
	if writes := e.before(q.Key, q.Start); len(writes) > 0 {
		last := writes[len(writes)-1]
		absent, since.Start = last.Delete, last.End
	}
	switch {
	case l.mayChange(q.Key, !absent, since):
		return unknown
	case absent:
		return holds
	}
	return untrue
}

// required returns the writes that a counted server of one tier must have after a yes.
func (e era) required(q *Question, tier Tier) (writes []*Write) {
	if q.Version != Latest && q.Expect != ExpectReached {
		return slices.DeleteFunc(slices.Clone(e.at(q.Version)), func(w *Write) bool { return !q.accepts(w) })
	}
	if q.Version != Latest && tier == Etcd {
		return nil // such a claim is only about the position
	}
	for key, all := range e.byKey {
		all = upTo(all, q.Version)
		if q.Version == Latest {
			all = e.before(key, q.Start)
		}
		if n := len(all); n > 0 && (q.Key == "" || q.Key == key) && (tier == Etcd || all[0].Object) {
			writes = append(writes, all[n-1])
		}
	}
	return writes
}
