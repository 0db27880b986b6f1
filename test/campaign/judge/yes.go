package judge

import (
	"fmt"
	"slices"
)

// ruleOnYes returns what is wrong with a yes, if anything, and whether all of it could be checked.
func (l *index) ruleOnYes(q *Question) (wrong string, verified bool) {
	if wrong := l.shortOfQuorum(q); wrong != "" {
		return wrong, false
	}
	first, last := l.eraAt(q.Start), l.eraAt(q.End)
	if !q.asks(Etcd) {
		first = l.eraAt(q.Start - maxStaleness) // a cache outlives a restore, and really does serve the write
	}
	if !slices.ContainsFunc(l.eras[first:last+1], func(e era) bool { return l.truthOf(q, e) != untrue }) {
		return "the claim is false", false
	}
	e := l.eras[last]
	verified = l.truthOf(q, e) == holds
	for _, member := range q.Counted {
		r := l.readAfter(member, q.End)
		if r == nil || r.Position == 0 {
			verified = false
			continue
		}
		lacks := l.lacks(r, q, e)
		if lacks != "" && l.eraAt(r.End) == first {
			return fmt.Sprintf("a read of %s, %v later, %s", member, r.Start-q.End, lacks), false
		}
		verified = verified && lacks == "" && r.Start-q.End <= maxReadDelay
	}
	return "", verified
}

func (l *index) shortOfQuorum(q *Question) string {
	for _, tier := range []Tier{Etcd, APIServer} {
		var voters, counted int
		var missing []string
		for _, v := range l.Voters {
			if v.Tier != tier || !q.asks(tier) {
				continue
			}
			settled, has := v.Start <= max(q.Start-maxStaleness, 0) && q.End <= v.End, slices.Contains(q.Counted, v.Name)
			if has {
				counted++
			}
			if settled {
				voters++
				if !has {
					missing = append(missing, v.Name)
				}
			}
		}
		if len(missing) > 0 && (!q.Majority || 2*counted <= voters) {
			return fmt.Sprintf("the quorum is not met without %v", missing)
		}
	}
	return ""
}

// lacks says how a read falls short of a yes. It is empty if it does not.
func (l *index) lacks(r *Read, q *Question, e era) string {
	// The cache of a quiet resource may rest at an older version, and lack nothing.
	if r.Position < q.Version && (r.Tier == Etcd || q.Expect != ExpectReached) {
		return fmt.Sprintf("was at %d", r.Position)
	}
	for _, w := range e.required(q, r.Tier) {
		i := slices.IndexFunc(r.Items, func(item Item) bool { return item.Key == w.Key })
		overtaken := func(del bool) bool { return r.Position > w.Version && l.mayChange(w.Key, del, Span{w.End, r.End}) }
		switch {
		case i < 0:
			if !w.Delete && !overtaken(true) {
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
