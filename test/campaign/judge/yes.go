package judge

import (
	"cmp"
	"fmt"
	"slices"
)

// ruleOnYes returns what is wrong with a yes, if anything, and whether all of it could be checked.
func (l *index) ruleOnYes(q *Question) (wrong string, verified bool) {
	first, last := l.firstEra(q), l.eraAt(q.End)
	e := l.eras[last]
	if wrong := cmp.Or(l.failedAfterStop(q), l.shortOfQuorum(q), l.countsDefect(q, e), l.ignoresLoss(q)); wrong != "" {
		return wrong, false
	}
	if !slices.ContainsFunc(l.eras[first:last+1], func(e era) bool { return l.truthOf(q, e) != untrue }) {
		return "the claim is false", false
	}
	verified = l.truthOf(q, e) == holds
	for _, of := range l.sources(q, e) {
		r := l.readAfter(of, q.End)
		if r == nil || r.Position == 0 {
			verified = false
			continue
		}
		lacks := l.lacks(r, q, e)
		if lacks != "" && l.eraAt(r.End) == first {
			return fmt.Sprintf("a read of %s, %v later, %s", of.member, r.Start-q.End, lacks), false
		}
		verified = verified && lacks == "" && r.Start-q.End <= maxReadDelay
	}
	return "", verified
}

// sources returns what must be read to bear out a yes.
func (l *index) sources(q *Question, e era) (all []source) {
	for _, member := range q.Counted {
		resources := []string{""}
		if slices.ContainsFunc(l.Voters, func(v Voter) bool { return v.Name == member && v.Tier == APIServer }) {
			resources = l.caches(q, e)
		}
		for _, resource := range resources {
			all = append(all, source{member, resource})
		}
	}
	return all
}

func (l *index) shortOfQuorum(q *Question) string {
	for _, tier := range []Tier{Etcd, APIServer} {
		var voters, counted int
		var missing []string
		for _, v := range l.Voters {
			if v.Tier != tier || !q.asks(tier) {
				continue
			}
			stays := v.Name != q.Stopping
			has := stays && slices.Contains(q.Counted, v.Name)
			if has {
				counted++
			}
			if l.mustKnow(v, q) {
				voters++
				if stays && !has && !l.sharesFault(v, q) {
					missing = append(missing, v.Name)
				}
			}
		}
		// Where all replicas are wrong, stopping one is a repair.
		if tier == APIServer && counted == 0 && voters > 1 && q.Stopping != "" && l.inRestore(q.Span) {
			continue
		}
		minority := voters > 0 && 2*counted <= voters
		if len(missing) > 0 && (!q.Majority || minority || q.Stopping != "") {
			return fmt.Sprintf("the quorum is not met without %v", missing)
		}
		if minority && (tier == Etcd || counted == 0) {
			return fmt.Sprintf("%d of %d would be left without %s", counted, voters, q.Stopping)
		}
	}
	return ""
}

// sharesFault reports whether a fault may have hit both v and the server that is to be stopped, which makes the stop a repair.
func (l *index) sharesFault(v Voter, q *Question) bool {
	tied := slices.ContainsFunc(l.Voters, func(stopped Voter) bool {
		return stopped.Name == q.Stopping && (stopped.Uses == v.Name || v.Uses == stopped.Name)
	})
	return tied && (l.during(Disrupts, q.Span) || l.during(Corrupts, q.Span)) || q.Stopping != "" && l.inRestore(q.Span)
}

// inRestore reports whether s touches the time between a restore and its healing, in which caches outlive it.
func (l *index) inRestore(s Span) bool {
	return slices.ContainsFunc(l.Restores, func(r Restore) bool {
		return slices.ContainsFunc(l.Faults, func(f Fault) bool {
			return f.Start <= r.At && r.At <= f.End && s.overlaps(Span{r.At, f.End})
		})
	})
}

// failedAfterStop tells of a stop that was called safe, and after which nothing could be written.
func (l *index) failedAfterStop(q *Question) string {
	if q.Stopped == (Span{}) || l.elapsed(q.Stopped) < Patient/2 || slices.ContainsFunc(l.Writes, func(w Write) bool {
		return w.Version != 0 && w.within(q.Stopped) && (q.Resource == "" || q.Resource == w.Resource)
	}) {
		return ""
	}
	return fmt.Sprintf("no write succeeded once %s was stopped", q.Stopping)
}

// countsDefect tells of a counted server that had no evidence to give. A stop needs every other server counted, so this covers unsafe stops.
func (l *index) countsDefect(q *Question, e era) string {
	for _, d := range l.Defects {
		if !q.within(d.Span) || !slices.Contains(q.Counted, d.Member) {
			continue
		}
		if d.Flaw == Unserved && slices.Contains(l.caches(q, e), d.Resource) || d.Flaw != Unserved && q.Version == Latest {
			return fmt.Sprintf("%s %s", d.Member, d.Flaw)
		}
	}
	return ""
}

// ignoresLoss tells of a yes that the service's own finding of a lost event forbids.
func (l *index) ignoresLoss(q *Question) string {
	for _, loss := range l.Losses {
		known := q.Via != Check && slices.Contains(loss.Blamed, loss.Member) && q.within(Span{loss.Looked, loss.End})
		covered := q.Stopping != "" || q.Resource == "" || q.Resource == loss.Resource
		if known && covered && q.bareLatest() && slices.Contains(q.Counted, loss.Member) {
			return fmt.Sprintf("%s was known to have lost an event", loss.Member)
		}
	}
	return ""
}

// hidden reports whether a write is a lost event that the claim's own evidence, a position, cannot show.
func (l *index) hidden(w *Write, r *Read, q *Question) bool {
	return (q.bareLatest() || q.Expect == ExpectReached) && slices.ContainsFunc(l.Losses, func(loss Loss) bool {
		return loss.Member == r.Member && loss.Key == w.Key && loss.Version == w.Version
	})
}

// lacks says how a read falls short of a yes. It is empty if it does not.
func (l *index) lacks(r *Read, q *Question, e era) string {
	// The cache of a quiet resource may rest at an older version, and lack nothing.
	if r.Position < q.Version && (r.Tier == Etcd || q.Expect != ExpectReached) {
		return fmt.Sprintf("was at %d", r.Position)
	}
	for _, w := range e.required(q, r) {
		i := slices.IndexFunc(r.Items, func(item Item) bool { return item.Key == w.Key })
		overtaken := func(del bool) bool { return r.Position > w.Version && l.mayChange(w.Key, del, Span{w.End, r.End}) }
		switch {
		case l.hidden(w, r, q):
		case i < 0:
			// A cache that never saw an object agrees with an etcd that has deleted it since.
			goneSince := r.Tier == APIServer && q.Key != "" && (q.Version == Latest || q.Printed) && l.mayChange(w.Key, true, Span{w.End, q.End})
			if !w.Delete && !goneSince && !overtaken(true) {
				return fmt.Sprintf("lacked %s, written at %d", w.Key, w.Version)
			}
		case r.Items[i].Version == w.Version && !w.Delete:
			// Without a key, latest is not promised to look at old values.
			if r.Items[i].Value != w.Value && (q.Version != Latest || q.Key != "") {
				return fmt.Sprintf("had another value for %s at %d", w.Key, w.Version)
			}
		case r.Items[i].Version <= w.Version || !overtaken(false):
			return fmt.Sprintf("had %s at %d, and not as %d left it", w.Key, r.Items[i].Version, w.Version)
		}
	}
	return ""
}
