package judge

import (
	"slices"
	"time"
)

// The limits that the docs state. Stalls are added to each time.
const (
	// Transit is how long after its timeout the service's answer may arrive: guarantees.md.
	Transit = 250 * time.Millisecond
	// CommandExit is how long after its timeout the command may end: command.md.
	CommandExit = time.Second
	// memberListEvery is how often the service reads etcd's member list: guarantees.md.
	memberListEvery = 250 * time.Millisecond
	// auditHolds is how long a cache may pass after a restore, and slowAuditHolds that after a slow audit: kubernetes.md.
	auditHolds, slowAuditHolds = 750 * time.Millisecond, 2 * time.Second
	// rereadEvery is how often the service reads an object whose event was lost: guarantees.md.
	rereadEvery = 2 * time.Second
	// cacheHistory is how soon a replica's own history may turn over: kubernetes.md.
	cacheHistory = 75 * time.Second
	// longestReplay is how many revisions back the gate looks without a key: guarantees.md.
	longestReplay = 10_000
)

// mustKnow reports whether the gate had to know of a voter in its answer.
func (l *index) mustKnow(v Voter, q *Question) bool {
	if q.Start < v.Start || v.End < q.End {
		return false
	}
	readsAfresh := q.Version == Latest || q.Via == Check
	return v.Start == 0 || readsAfresh || l.elapsed(Span{v.Start, q.Start}) >= memberListEvery
}

// firstEra is the earliest era that a yes may be about. A cache outlives a restore, and really does serve the lost writes.
func (l *index) firstEra(q *Question) int {
	last := l.eraAt(q.End)
	if q.asks(Etcd) || last == 0 {
		return l.eraAt(q.Start)
	}
	restore := l.Restores[last-1]
	// Etcd is healthy before a restore, so only a stall makes the last audit slow.
	holds := min(auditHolds+l.stalled(Span{restore.At - slowAuditHolds, restore.At}), slowAuditHolds)
	if l.elapsed(Span{restore.At, q.End}) <= holds {
		return last - 1
	}
	// A new check cannot tell once etcd's counter has caught up, until the replicas are restarted.
	caughtUp := l.eras[last].from(max(q.Version, restore.Kept+1))
	if q.Via == Check && len(caughtUp) > 0 && caughtUp[0].Start <= q.End &&
		slices.ContainsFunc(l.Faults, func(f Fault) bool { return f.Start <= restore.At && q.Start <= f.End }) {
		return last - 1
	}
	return last
}

// justRepaired reports whether the service may still hold a lost event against a replica in its answer.
func (l *index) justRepaired(q *Question) bool {
	return q.Via != Check && q.asks(APIServer) && q.bareLatest() && slices.ContainsFunc(l.Losses, func(loss Loss) bool {
		return loss.Start <= q.Start && l.elapsed(Span{loss.End, q.Start}) <= rereadEvery
	})
}

// old reports whether a healthy server may be unable to show what happened at the claim's version.
func (l *index) old(q *Question) bool {
	if q.Version == Latest || q.Expect == ExpectReached {
		return false
	}
	e := l.eras[l.eraAt(q.End)]
	since := Span{e.from(q.Version)[0].Start, q.End}
	// An object that stands, and does not change meanwhile, can always be shown.
	if q.Printed && !l.mayChange(q.Key, true, since) && !l.mayChange(q.Key, false, q.Span) {
		return false
	}
	if slices.ContainsFunc(l.Compactions, func(c Compaction) bool { return c.At <= q.End && q.Version <= c.Version }) {
		return true
	}
	// A fault may have rebuilt a cache, which then has no history.
	if q.asks(APIServer) && (!l.healthy(since) || q.Via == Check && since.End-since.Start > cacheHistory) {
		return true
	}
	// A key needs no replay, but the search for the delete of a printed object is one.
	far := e.from(q.Version + longestReplay)
	return (q.Key == "" || q.Printed) && q.asks(Etcd) && len(far) > 0 && far[0].Start <= q.End
}
