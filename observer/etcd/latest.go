package etcd

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/membership"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

// maxAwaitOthers bounds what a voter that never joins costs the others.
const maxAwaitOthers = 500 * time.Millisecond

// errAmended says that a voter changed the terms, and must prove the new ones.
var errAmended = errors.New("the terms changed")

// voter is one session's part in one attempt of a round.
type voter struct {
	*round
	s       *session
	claim   claim
	attempt int
	first   membership.Reading
	// relisted is terms.joins as of the last read that showed the same member list as the first.
	relisted int
	// hashed is kept so that new terms with the same target need no other scan.
	hashed wire.Hash
}

// observeLatest answers for latest. A revision proves nothing here, since a cut-off member of an idle
// cluster has the latest one too: each voter must answer a linearizable read of its own.
func (r *round) observeLatest(ctx context.Context, s *session, c claim, voting bool, report func(tier.Evidence)) {
	if !voting {
		r.followTarget(ctx, s, report)
		return
	}
	for again := true; again; {
		report(behind(s, cause.NoLinearizable))
		t := r.terms()
		v := &voter{round: r, s: s, claim: c, attempt: t.attempt}
		again = retry(ctx, report, func() (err error) {
			v.first, err = membership.LinearizableSince(ctx, s, c.key, t.since)
			return err
		}) && v.vote(ctx, report)
	}
}

// followTarget holds a learner to the target by its position.
func (r *round) followTarget(ctx context.Context, s *session, report func(tier.Evidence)) {
	for ctx.Err() == nil {
		t := r.terms()
		if t.target != 0 {
			if s.Position() < t.target {
				report(behind(s, nil))
			}
			if s.AwaitPosition(ctx, t.target) == nil {
				report(t.attach(byPosition()))
			}
		}
		select {
		case <-t.changed:
		case <-ctx.Done():
		}
	}
}

// vote proves the terms each time they change, and reports whether there is another attempt.
func (v *voter) vote(ctx context.Context, report func(tier.Evidence)) bool {
	var alarms wire.Alarms
	if !retry(ctx, report, func() (err error) { alarms, err = v.alarms(ctx); return err }) {
		return false
	}
	if alarms.DoubtData() || v.ready && len(alarms) > 0 {
		report(tier.Evidence{State: tier.StateUnready, Final: true, Cause: cause.AlarmsRaised(alarms)})
		return false
	}
	v.join(v.attempt, v.s, v.first)
	defer func() {
		if v.s.Context().Err() != nil {
			v.leave(v.attempt, v.s)
		}
	}()
	v.awaitOthers(ctx)
	for {
		t := v.terms()
		if t.attempt != v.attempt {
			return true
		}
		var e tier.Evidence
		if !retry(ctx, report, func() (err error) {
			if e, err = v.prove(ctx, t, report); errors.Is(err, errAmended) {
				return nil
			}
			return err
		}) {
			return false
		}
		if e.State == tier.StateDiverged {
			report(e) // without the terms, since later writes would hide it
			return false
		} else if e.State != "" {
			report(t.attach(e))
		}
		select {
		case <-t.changed:
		case <-ctx.Done():
			return false
		}
	}
}

// alarms takes those that came with the first read, unless a member is to be stopped on their word.
func (v *voter) alarms(ctx context.Context) (wire.Alarms, error) {
	if v.ready {
		return v.s.Source.Alarms(ctx)
	}
	return v.s.Source.LastAlarms()
}

// awaitOthers gives the other voters two round trips to join. Each join voids a second read that is under way,
// and the next could only follow it.
func (v *voter) awaitOthers(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, min(2*v.s.Source.RoundTrip(), maxAwaitOthers))
	defer cancel()
	for t := v.terms(); t.joins < v.expected && ctx.Err() == nil; t = v.terms() {
		select {
		case <-t.changed:
		case <-ctx.Done():
		}
	}
}

// prove returns no evidence with errAmended.
//
// A member that lost a write counts its revisions lower for ever. If no voter's revision
// changes between a read before the others' and one after, the cluster is idle and it is
// enough to compare revisions. Otherwise the voters must show the same changes at the target.
//
// Member lists that differ may be of one cluster before and after a change, or a change and its
// undoing. So each voter reads twice more, the second time after all the others have, and shows
// its list only if that has stayed the same.
func (v *voter) prove(ctx context.Context, t terms, report func(tier.Evidence)) (tier.Evidence, error) {
	var none tier.Evidence
	var members uint64
	if t.listsDiffer {
		members = v.first.Members
	}
	if !t.busy || t.listsDiffer || v.s.Position() < t.target {
		again, err := membership.Linearizable(ctx, v.s, v.claim.key)
		switch {
		case err != nil:
			return none, err
		case t.listsDiffer && again.Members != v.first.Members:
			v.startOver(v.attempt)
			return none, errAmended
		case t.listsDiffer && v.relisted != t.joins:
			v.relisted = t.joins
			v.amend(v.attempt, func(*terms) {})
			return none, errAmended
		case t.listsDiffer && again.Version < t.target:
			// The target may be of the other half, so the lists decide who is to blame.
			e := behind(v.s, cause.Comparing)
			e.Shown.Members = members
			return e, nil
		case again.Version < t.target:
			return tier.Evidence{State: tier.StateDiverged, Target: t.target, Cause: cause.WritesLost(again.Version, t.target)}, nil
		case !t.busy && again.Version != v.first.Version:
			v.amend(v.attempt, func(t *terms) { t.busy = true })
			return none, errAmended
		}
	}

	e := byPosition()
	var err error
	if t.busy {
		e.Shown, err = v.changesAt(ctx, t.target)
	}
	if err == nil && v.claim.key != "" {
		report(inTurn(v.s, cause.Comparing))
		err = v.keyAt(ctx, t.target, &e)
	}
	if err == nil && v.hash {
		e.Shown.Store, err = v.hashAt(ctx, t)
	}
	if errors.Is(err, cause.Compacted) {
		async.Pause(ctx, retryPause/10)
		v.startOver(v.attempt)
		err = errAmended
	}
	if err != nil {
		return none, err
	}
	e.Shown.Members = members
	return e, nil
}

// changesAt returns digests of one revision that every voter with our rights can show.
func (v *voter) changesAt(ctx context.Context, at versioner.Version) (tier.Digests, error) {
	switch c := v.s.Source; {
	case c.Access == wire.WatchPrefix:
		// A narrowed watch cannot show that nothing happened, so compare the prefix as it stood.
		digest, err := c.PrefixDigest(ctx, at)
		return tier.Digests{Store: digest}, err
	case c.Access == wire.WatchNothing && v.claim.key != "":
		return tier.Digests{}, nil // the key is all that we may see, and all that was asked
	}
	e, err := findVersion(ctx, v.s, claim{version: at, expect: tier.ExpectAny})
	if err == nil && e.Shown.Watched == 0 {
		err = cause.Compacted
	}
	return e.Shown, err
}

// keyAt adds how the named key stands at a revision.
func (v *voter) keyAt(ctx context.Context, at versioner.Version, e *tier.Evidence) error {
	kv, err := v.s.Source.Key(ctx, v.claim.key, at, true)
	if err != nil {
		return err
	}
	e.Basis = tier.ByState
	if kv == nil {
		e.Shown.Object, e.Cause = feed.NotWritten, cause.IsAbsent
		if v.claim.expect == tier.ExpectPresent {
			e.State = tier.StateMismatch
		}
		return nil
	}
	e.Shown.Object = wire.DigestOf(kv)
	if v.claim.expect == tier.ExpectDelete {
		e.State, e.Cause = tier.StateMismatch, cause.KeyStands(kv.ModRevision)
	}
	return nil
}

// hashAt returns a digest of the store that compares with the other voters'.
func (v *voter) hashAt(ctx context.Context, t terms) (_ uint64, err error) {
	if v.hashed.At != t.target || v.hashed.Compacted < t.compacted {
		if v.hashed, err = v.s.Source.Hash(ctx, t.target, v.s.Position() == t.target); err != nil {
			return 0, err
		}
	}
	switch {
	case v.hashed.Compacted < t.compacted && v.s.Position() > t.target:
		return 0, cause.Compacted // it may be a stored hash, which would never compare
	case v.hashed.Compacted < t.compacted:
		return 0, cause.CompactionPending
	case v.hashed.Compacted > t.compacted:
		v.amend(v.attempt, func(t *terms) { t.compacted = max(t.compacted, v.hashed.Compacted) })
		return 0, errAmended
	}
	return feed.Digest(uint64(v.hashed.Sum)), nil
}

// round is what the voters know together about one question for latest.
type round struct {
	// hash and ready ask for the comparison of stores, and for the absence of any alarm, even NOSPACE.
	hash, ready bool
	// expected is how many voters are likely to join. No evidence depends on it.
	expected int

	mu sync.Mutex
	// firsts holds each voter's first linearizable read of this attempt.
	firsts map[*session]membership.Reading
	now    terms
}

// terms are what a voter must prove. Its proof stands until they change.
type terms struct {
	// attempt goes up when a compaction takes the target away or the membership changes, and all must read again.
	attempt int
	// since is when the attempt began. A first read must have begun later.
	since time.Time
	// target is the highest of the first reads, and zero while there is none.
	target versioner.Version
	// busy is set once a voter's revision has changed between two of its reads.
	busy bool
	// joins counts the first reads, and listsDiffer says that they came with different member lists.
	joins       int
	listsDiffer bool
	// compacted is the highest compact revision that a hash came with.
	compacted int64
	changed   chan struct{}
}

func newRound(q tier.Question, roster *membership.Roster) *round {
	r := &round{
		hash: q.Hash, ready: len(q.Stopping) > 0, expected: -len(q.Stopping),
		firsts: map[*session]membership.Reading{}, now: terms{since: time.Now(), compacted: -1, changed: make(chan struct{})},
	}
	for _, m := range roster.Listed {
		if s, why := m.Session(); m.Voting && (s != nil || why.State == tier.StatePending) {
			r.expected++
		}
	}
	return r
}

func (r *round) terms() terms {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.now
}

// amend changes the terms, unless the attempt that the change belongs to is over.
func (r *round) amend(attempt int, change func(*terms)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if attempt != r.now.attempt {
		return
	}
	change(&r.now)
	r.now.target, r.now.listsDiffer = 0, false
	var members uint64
	for _, first := range r.firsts {
		r.now.target = max(r.now.target, first.Version)
		members = cmp.Or(members, first.Members)
		r.now.listsDiffer = r.now.listsDiffer || first.Members != 0 && first.Members != members
	}
	close(r.now.changed)
	r.now.changed = make(chan struct{})
}

// join always changes the terms: the others must read again after this voter has.
func (r *round) join(attempt int, s *session, first membership.Reading) {
	r.amend(attempt, func(t *terms) {
		r.firsts[s] = first
		t.joins++
	})
}

// leave forgets a session that has broken.
func (r *round) leave(attempt int, s *session) {
	r.amend(attempt, func(*terms) { delete(r.firsts, s) })
}

func (r *round) startOver(attempt int) {
	r.amend(attempt, func(t *terms) {
		clear(r.firsts)
		t.attempt, t.since, t.busy = t.attempt+1, time.Now(), false
	})
}

// attach makes evidence lapse with the terms that it was given under.
func (t terms) attach(e tier.Evidence) tier.Evidence {
	e.Target, e.Conditions.TermsUnchanged = t.target, t.changed
	return e
}
