package judge

import (
	"cmp"
	"fmt"
	"slices"
)

func (f finding) gravity() int {
	switch {
	case f.limit != "":
		return 2
	case f.wrong != "":
		return 3
	case !f.verified:
		return 1
	}
	return 0
}

// and returns the graver of two findings.
func (f finding) and(other finding) finding {
	if other.gravity() > f.gravity() {
		return other
	}
	return f
}

func (l *index) ruleOnYes(q *Question) finding {
	first, last := l.firstEra(q), l.eraAt(q.End)
	e := l.eras[last]
	all := finding{wrong: l.failedAfterStop(q), verified: l.truthOf(q, e) == holds}
	isTrue := func(e era) bool { return l.truthOf(q, e) != untrue }
	if !slices.ContainsFunc(l.eras[first:last+1], isTrue) {
		untruth := finding{wrong: "the claim is false"}
		if limit := l.afterRestore(q); limit != "" && isTrue(l.eras[last-1]) {
			untruth.limit = limit
		}
		all = all.and(untruth)
	}
	if q.asks(Etcd) {
		all = all.and(l.ruleOnMembers(q, e))
	}
	if q.asks(APIServer) {
		all = all.and(l.ruleOnReplicas(q, e))
	}
	return all
}

// firstEra is the earliest that a yes may be about. A restore ends every connection to etcd, but none to a replica.
func (l *index) firstEra(q *Question) int {
	if q.asks(Etcd) {
		return l.eraAt(q.Start)
	}
	return l.eraAt(q.End)
}

// ruleOnServer says whether one server bore out a yes.
func (l *index) ruleOnServer(v Voter, q *Question, e era) finding {
	resources := []string{""}
	if v.Tier == APIServer {
		resources = l.caches(q, e)
	}
	all := finding{wrong: l.defectOf(v, q, resources), verified: true}
	for _, resource := range resources {
		all = all.and(l.ruleOnRead(l.readAfter(source{v.Name, resource}, q.End), q, e))
	}
	return all
}

// ruleOnRead takes the first read after a yes. A late one can refute it, and not confirm it.
func (l *index) ruleOnRead(r *Read, q *Question, e era) finding {
	if r == nil || r.Position == 0 {
		return finding{}
	}
	f := l.lacks(r, q, e)
	switch {
	case f.wrong == "":
		return finding{verified: r.Start-q.End <= maxReadDelay}
	case l.eraAt(r.End) != l.firstEra(q):
		return finding{}
	}
	f.wrong = fmt.Sprintf("a read of %s, %v later, %s", r.Member, r.Start-q.End, f.wrong)
	f.limit = cmp.Or(f.limit, l.afterRestore(q))
	return f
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

// defectOf tells of a server that had no evidence to give. A stop needs every other server, so this covers unsafe stops.
func (l *index) defectOf(v Voter, q *Question, resources []string) string {
	for _, d := range l.Defects {
		bears := q.Version == Latest
		switch d.Flaw {
		case Unserved: // The command's own default leaves out what only some replicas serve, and says so.
			bears = slices.Contains(resources, d.Resource) && !q.OfEverything()
		case Unready:
			bears = q.Stopping != ""
		}
		if bears && d.Member == v.Name && q.within(d.Span) {
			return fmt.Sprintf("%s %s", d.Member, d.Flaw)
		}
	}
	return ""
}

// lacks says how a read falls short of a yes, if it does.
func (l *index) lacks(r *Read, q *Question, e era) (all finding) {
	// The cache of a quiet resource may rest at an older version, and lack nothing.
	if r.Position < q.Version && (r.Tier == Etcd || q.Expect != ExpectReached) {
		return finding{wrong: fmt.Sprintf("was at %d", r.Position)}
	}
	for _, w := range e.required(q, r) {
		if wrong := l.lacksWrite(r, q, w); wrong != "" {
			all = all.and(finding{wrong: wrong, limit: l.hidden(w, r, q)})
		}
	}
	return all
}

func (l *index) lacksWrite(r *Read, q *Question, w *Write) string {
	i := slices.IndexFunc(r.Items, func(item Item) bool { return item.Key == w.Key })
	overtaken := func(del bool) bool { return r.Position > w.Version && l.mayChange(w.Key, del, Span{w.End, r.End}) }
	switch {
	case i < 0:
		// A cache that never saw an object agrees with an etcd that has deleted it since.
		goneSince := r.Tier == APIServer && q.Key != "" && (q.Version == Latest || q.Printed) && l.mayChange(w.Key, true, Span{w.End, q.End})
		if !w.Delete && !goneSince && !overtaken(true) {
			return fmt.Sprintf("lacked %s, written at %d", w.Key, w.Version)
		}
	case r.Items[i].Version == w.Version && !w.Delete:
		if r.Items[i].Value != w.Value {
			return fmt.Sprintf("had another value for %s at %d", w.Key, w.Version)
		}
	case r.Items[i].Version <= w.Version || !overtaken(false):
		return fmt.Sprintf("had %s at %d, and not as %d left it", w.Key, r.Items[i].Version, w.Version)
	}
	return ""
}
