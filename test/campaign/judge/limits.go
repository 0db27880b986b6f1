package judge

import (
	"slices"
	"time"
)

// A Limit is one that the manual states. Nothing else is allowed.
type Limit string

// The limits that allow a yes.
const (
	JustJoined    Limit = "a server had just joined"
	JustRestored  Limit = "etcd had just been restored"
	Overwritten   Limit = "a lost update was overwritten and compacted"
	OnlyReached   Limit = "reached, and an event was lost"
	NotRecompared Limit = "a member had restarted twice in a minute"
	SharedSample  Limit = "objects took turns in a sample"
)

// The limits that allow a no.
const (
	TooOld      Limit = "the version was too old"
	NeverSeen   Limit = "a replica had lost that very event"
	StopPutOff  Limit = "the service put off a stop"
	NotBySample Limit = "a sample cannot compare"
)

// The times that go with them. Stalls are added to each.
const (
	// Transit is how long after its timeout the service's answer may arrive.
	Transit = 250 * time.Millisecond
	// CommandExit is that for the command.
	CommandExit = time.Second
	// memberListEvery is how often the service reads etcd's member list, and leasesEvery the replicas' Leases.
	memberListEvery, leasesEvery = 250 * time.Millisecond, time.Second
	// auditHolds is how long a cache may pass after a restore, and slowAuditHolds that after a slow audit.
	auditHolds, slowAuditHolds = 750 * time.Millisecond, 2 * time.Second
	// Recompare is how often a member's restarts lead to a comparison, and how soon the service sees a repair.
	Recompare = time.Minute
	// cacheHistory is how soon a replica's own history may turn over.
	cacheHistory = 75 * time.Second
	// longestReplay is how many revisions back the gate looks without a key.
	longestReplay = 10_000
)

// justJoined reports whether the service may not know of a voter yet. For latest it reads etcd's list afresh.
func (l *index) justJoined(v Voter, q *Question) bool {
	since := l.elapsed(Span{v.Start, q.Start})
	if v.Tier == Etcd {
		return q.Via != Check && q.Version != Latest && v.Start > 0 && since < memberListEvery
	}
	return q.Via != Check && since < leasesEvery
}

// afterRestore returns the limit by which replicas may pass for a write that the last restore lost. Their caches do serve it.
func (l *index) afterRestore(q *Question) Limit {
	last := l.eraAt(q.End)
	if q.asks(Etcd) || last == 0 {
		return ""
	}
	restore, e := l.Restores[last-1], l.eras[last]
	// Etcd is healthy before a restore, so only a stall makes the last audit slow.
	holds := min(auditHolds+l.stalled(Span{restore.At - slowAuditHolds, restore.At}), slowAuditHolds)
	switch lost := l.eras[last-1].at(q.Version); {
	case l.elapsed(Span{restore.At, q.End}) <= holds:
		return JustRestored
	case len(lost) > 0 && l.inRestore(q.Span) && l.compacted(q) && l.superseded(lost[0].Key, q, e):
		return Overwritten
	}
	return ""
}

// putOff reports whether the service said that it has put off a comparison, and had cause to.
func (l *index) putOff(q *Question) bool {
	lately := Span{q.Start - Recompare - l.stalled(Span{q.Start - Recompare, q.Start}), q.End}
	return q.Admits == PutOff && q.Via != Check && q.BareLatest() && !l.healthy(lately)
}

// hidden returns the limit by which a yes may overlook that a read lacks a write.
func (l *index) hidden(w *Write, r *Read, q *Question) Limit {
	lost := slices.ContainsFunc(l.Losses, func(loss Loss) bool {
		return loss.Member == r.Member && loss.Key == w.Key && loss.Version == w.Version
	})
	switch {
	case lost && q.Expect == ExpectReached:
		return OnlyReached
	case lost && l.Sampled && q.Admits == TookTurns:
		return SharedSample
	case r.Tier == Etcd && q.Stopping == "" && l.putOff(q) && l.during(Corrupts, q.Span):
		return NotRecompared
	}
	return ""
}

// limitOnNo returns the limit by which a true claim may fail.
func (l *index) limitOnNo(q *Question) Limit {
	switch {
	case q.asks(APIServer) && q.Expect != ExpectReached && slices.ContainsFunc(l.Losses, func(loss Loss) bool {
		return loss.Version == q.Version && loss.Start <= q.End
	}):
		return NeverSeen // No repair gives it that event.
	case q.Verdict == Diverged || q.Verdict == Mismatch:
	case l.Sampled && q.asks(APIServer) && q.BareLatest():
		return NotBySample
	case slices.ContainsFunc(l.Voters, func(v Voter) bool { return v.Name == q.Stopping && q.overlaps(v.Span) && l.justJoined(v, q) }):
		return JustJoined
	case q.Stopping != "" && l.putOff(q):
		return StopPutOff
	// The member that is down may be the one that can still show an old version, so it is waited for.
	case (q.Verdict == Expired || !l.healthy(q.Span)) && l.old(q):
		return TooOld
	}
	return ""
}

func (l *index) compacted(q *Question) bool {
	return slices.ContainsFunc(l.Compactions, func(c Compaction) bool { return c.At <= q.End && q.Version <= c.Version })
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
	if l.compacted(q) {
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
