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
		c.asks(APIServer) && (w.Resource == "" || c.Resource != "" && c.Resource != w.Resource || c.UID != "" && w.UID != "" && c.UID != w.UID):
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
	case q.Printed && l.superseded(q.Key, q, e):
		// The object as it stands may pass for one that a restore has lost.
	case len(at) > 0, q.Key != "" && !slices.ContainsFunc(l.attempts[q.Key], func(w *Write) bool {
		return w.Version == 0 && w.Start <= q.End && q.accepts(w)
	}):
		return untrue
	}
	return unknown
}

// superseded reports whether a key may have been written at a later version than the claim's by the time of the answer.
func (l *index) superseded(key string, q *Question, e era) bool {
	return slices.ContainsFunc(e.byKey[key], func(w *Write) bool { return w.Version > q.Version && w.Start <= q.End }) ||
		slices.ContainsFunc(l.attempts[key], func(w *Write) bool { return w.Version == 0 && w.Start <= q.End && q.Start < w.End+maxWriteDelay })
}

// truthOfLatest has something to decide only when the claim is that a key is absent, or is there.
func (l *index) truthOfLatest(q *Question, e era) truth {
	if q.Key == "" || q.Expect != ExpectDelete && q.Expect != ExpectWrite {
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
	case absent == (q.Expect == ExpectDelete):
		return holds
	}
	return untrue
}

// required returns the writes that a read of a counted server must show after a yes.
func (e era) required(q *Question, r *Read) (writes []*Write) {
	asItStands := q.Version == Latest || q.Printed
	if !asItStands && q.Expect != ExpectReached {
		return slices.DeleteFunc(slices.Clone(e.at(q.Version)), func(w *Write) bool { return !q.accepts(w) })
	}
	if !asItStands && r.Tier == Etcd {
		return nil // such a claim is only about the position
	}
	for key, all := range e.byKey {
		all = upTo(all, q.Version)
		if asItStands {
			all = e.before(key, q.Start)
		}
		if n := len(all); n > 0 && (q.Key == "" || q.Key == key) && (r.Tier == Etcd || all[0].Resource == r.Resource) {
			writes = append(writes, all[n-1])
		}
	}
	return writes
}

// caches returns the resources whose caches a yes speaks for.
func (l *index) caches(q *Question, e era) []string {
	switch at := e.at(q.Version); {
	case q.Resource != "":
		return []string{q.Resource}
	case q.Version == Latest || q.Expect == ExpectReached:
		return l.Resources
	case len(at) > 0:
		return []string{at[0].Resource}
	}
	return nil
}
