package etcd

import (
	"context"
	"errors"
	"fmt"

	"github.com/cespare/xxhash/v2"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

// errAmended says that a voter changed the terms, and must prove the new ones.
var errAmended = errors.New("the terms changed")

// voter is one session's part in one attempt of a round.
type voter struct {
	*round
	s       *session
	want    want
	attempt int
	first   versioner.Version
	hashed  hashed
}

// observe answers for latest. A revision proves nothing here, since a cut-off member of an idle
// cluster has the latest one too: each voter must answer a linearizable read of its own.
func (r *round) observe(ctx context.Context, s *session, w want, voting bool, report func(observer.Evidence)) {
	if !voting {
		r.follow(ctx, s, report)
		return
	}
	for again := true; again; {
		report(behind(s, "has not answered a linearizable read"))
		v := &voter{round: r, s: s, want: w, attempt: r.terms().attempt}
		again = persist(ctx, report, func() (err error) {
			v.first, err = consistent(ctx, s, w.key)
			return err
		}) && v.vote(ctx, report)
	}
}

// follow holds a learner to the target by its position.
func (r *round) follow(ctx context.Context, s *session, report func(observer.Evidence)) {
	for ctx.Err() == nil {
		t := r.terms()
		if t.target != 0 {
			if s.Position() < t.target {
				report(behind(s, ""))
			}
			if s.AwaitPosition(ctx, t.target) == nil {
				report(t.bind(observer.Evidence{State: observer.StateObserved, Basis: observer.ByPosition}))
			}
		}
		select {
		case <-t.over:
		case <-ctx.Done():
		}
	}
}

// vote proves the terms each time they change, and reports whether there is another attempt.
func (v *voter) vote(ctx context.Context, report func(observer.Evidence)) bool {
	if v.ready {
		var alarms string
		if !persist(ctx, report, func() (err error) { alarms, err = v.s.Source.alarms(ctx); return err }) {
			return false
		}
		if alarms != "" {
			report(observer.Evidence{State: observer.StateUnready, Final: true, Message: "the alarm " + alarms + " is raised; clear its cause, then run etcdctl alarm disarm"})
			return false
		}
	}
	v.join(v.attempt, v.s, v.first)
	defer func() {
		if v.s.Context().Err() != nil {
			v.leave(v.attempt, v.s)
		}
	}()
	for {
		t := v.terms()
		if t.attempt != v.attempt {
			return true
		}
		var e observer.Evidence
		if !persist(ctx, report, func() (err error) {
			if e, err = v.prove(ctx, t); errors.Is(err, errAmended) {
				return nil
			}
			return err
		}) {
			return false
		}
		if e.State == observer.StateDiverged {
			report(e) // for good: later writes would hide it
			return false
		} else if e.State != "" {
			report(t.bind(e))
		}
		select {
		case <-t.over:
		case <-ctx.Done():
			return false
		}
	}
}

// prove returns no evidence with errAmended.
//
// A member that lost a write counts its revisions lower for ever. If no voter's revision
// changes between a read before the others' and one after, the cluster is idle and the
// counters tell. Otherwise the voters must show the same changes at the target. So must
// those of a cluster that may be split, unless a compaction has taken the target away.
func (v *voter) prove(ctx context.Context, t terms) (observer.Evidence, error) {
	var none observer.Evidence
	if !t.moved || v.s.Position() < t.target {
		again, err := consistent(ctx, v.s, v.want.key)
		switch {
		case err != nil:
			return none, err
		case again < t.target:
			return observer.Evidence{State: observer.StateDiverged, Target: t.target, Message: fmt.Sprintf(
				"it has lost writes: its linearizable read gave %d after another member had shown %d", again, t.target)}, nil
		case !t.moved && (again != v.first || v.attempt == 0 && v.s.Source.link.store.now.Load().disputed):
			v.amend(v.attempt, func(t *terms) { t.moved = true })
			return none, errAmended
		}
	}

	e := observer.Evidence{State: observer.StateObserved, Basis: observer.ByPosition}
	var err error
	if t.moved {
		e.Shown, err = v.changesAt(ctx, t.target)
	}
	if err == nil && v.want.key != "" {
		err = v.keyAt(ctx, t.target, &e)
	}
	if err == nil && v.hash {
		e.Shown.Store, err = v.hashAt(ctx, t)
	}
	if errors.Is(err, errCompacted) {
		feed.Pause(ctx, retryPause/10)
		v.startOver(v.attempt)
		err = errAmended
	}
	if err != nil {
		return none, err
	}
	return e, nil
}

// changesAt returns digests of one revision that every voter with our rights can show.
func (v *voter) changesAt(ctx context.Context, at versioner.Version) (observer.Digests, error) {
	switch c := v.s.Source; {
	case c.access == watchPrefix:
		// A narrowed watch cannot show that nothing happened, so compare the prefix as it stood.
		key, end := keysUnder(c.cfg.WatchPrefix)
		resp, err := c.key(ctx, &pb.RangeRequest{
			Key: key, RangeEnd: end, Revision: int64(at), Serializable: true, KeysOnly: true,
			Limit: 2, SortTarget: pb.RangeRequest_MOD, SortOrder: pb.RangeRequest_DESCEND,
		})
		if err != nil || len(resp.Kvs) == 0 {
			return observer.Digests{Store: feed.NotWritten}, err
		}
		newest := resp.Kvs[0]
		if len(resp.Kvs) > 1 && resp.Kvs[1].ModRevision == newest.ModRevision {
			newest = &mvccpb.KeyValue{ModRevision: newest.ModRevision} // releases order a tie differently
		}
		return observer.Digests{Store: feed.Digest(uint64(resp.Count), xxhash.Sum64(newest.Key), digestOf(newest))}, nil
	case c.access == watchNothing && v.want.key != "":
		return observer.Digests{}, nil // the key is all that we may see, and all that was asked
	}
	e, err := show(ctx, v.s, want{version: at, expect: observer.ExpectAny})
	if err == nil && e.Shown.Watched == 0 {
		err = errCompacted
	}
	return e.Shown, err
}

// keyAt adds how the named key stands at a revision.
func (v *voter) keyAt(ctx context.Context, at versioner.Version, e *observer.Evidence) error {
	resp, err := v.s.Source.key(ctx, &pb.RangeRequest{Key: []byte(v.want.key), Revision: int64(at), Serializable: true})
	if err != nil {
		return err
	}
	e.Basis = observer.ByState
	if len(resp.Kvs) == 0 {
		e.Shown.Object, e.Message = feed.NotWritten, "it is absent"
		return nil
	}
	e.Shown.Object = digestOf(resp.Kvs[0])
	if v.want.expect == observer.ExpectDelete {
		e.State, e.Message = observer.StateMismatch, fmt.Sprintf("it is not absent: it stands at version %d", resp.Kvs[0].ModRevision)
	}
	return nil
}
