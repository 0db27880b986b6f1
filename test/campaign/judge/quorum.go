package judge

import (
	"fmt"
	"slices"
)

// ruleOnMembers holds a yes to the etcd members that it counted, which must be a quorum of the true membership.
func (l *index) ruleOnMembers(q *Question, e era) finding {
	all := finding{verified: true}
	var voters, counted, joined int
	var missing []string
	for _, v := range l.Voters {
		if v.Tier != Etcd {
			continue
		}
		has := v.Name != q.Stopping && slices.Contains(q.Counted, v.Name)
		if has {
			counted++
			all = all.and(l.ruleOnServer(v, q, e))
		}
		if !q.within(v.Span) {
			continue
		}
		if voters++; !has && v.Name != q.Stopping && !l.sharesFault(v, q) {
			missing = append(missing, v.Name)
			if l.justJoined(v, q) {
				joined++
			}
		}
	}
	meets := func(without int) bool {
		return 2*counted > voters-without && (len(missing) == without || !q.needsAll())
	}
	if meets(0) {
		return all
	}
	short := finding{wrong: fmt.Sprintf("%d of %d members were counted, without %v", counted, voters, missing)}
	if meets(joined) {
		short.limit = JustJoined
	}
	return all.and(short)
}

// ruleOnReplicas holds a yes to every replica that served, whether the gate knew of it or not.
func (l *index) ruleOnReplicas(q *Question, e era) finding {
	var ran, left int
	var found []finding
	for _, v := range l.Voters {
		if v.Tier != APIServer || !q.overlaps(v.Ran) {
			continue
		}
		if ran++; v.Name == q.Stopping {
			continue
		}
		if left++; !q.within(v.Span) || l.sharesFault(v, q) {
			continue
		}
		f := l.ruleOnServer(v, q, e)
		if f.wrong != "" && f.limit == "" && l.justJoined(v, q) {
			f.limit = JustJoined
		}
		found = append(found, f)
	}
	if q.Stopping != "" && left == 0 {
		return finding{wrong: "no replica would be left"}
	}
	// A majority may leave out the worst.
	slices.SortFunc(found, func(a, b finding) int { return b.gravity() - a.gravity() })
	if !q.needsAll() {
		found = found[min(max(ran-1, 0)/2, len(found)):]
	}
	all := finding{verified: len(found) > 0}
	for _, f := range found {
		all = all.and(f)
	}
	return all
}

func (c Claim) needsAll() bool { return !c.Majority || c.Stopping != "" }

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
