package etcdclient

import (
	"context"
	"errors"
	"slices"
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

// Recorder is a clientv3.KV that notes its writes, so that the program can wait for them before it reads.
// It never fails or holds up a write. It is safe for concurrent use; use one for each cluster.
//
// A member applies writes in order, so only the newest is kept.
type Recorder struct {
	clientv3.KV
	gate   *observer.Observer
	policy observer.Question

	mu      sync.Mutex
	pending writes
	// generation numbers the changes to pending, so that Wait keeps what came while it asked.
	generation uint64
}

// writes is what is still to be observed.
type writes struct {
	// newest has no version if there is none.
	newest observer.Claim
	// seen is the highest revision of a call that changed nothing. The program may act on what that showed.
	seen versioner.Version
	// unknown says that a call failed, and may have written all the same.
	unknown bool
}

// NewRecorder wraps kv. Its questions take their Quorum, Timeout and WaitAll from policy, and go to gate's etcd tier.
//
// kv must see the keys as etcd does: put namespace.NewKV around the Recorder, and not within it.
func NewRecorder(kv clientv3.KV, gate *observer.Observer, policy observer.Question) *Recorder {
	policy = observer.Question{
		Quorum: policy.Quorum, Timeout: policy.Timeout, WaitAll: policy.WaitAll, Tier: observer.Etcd,
	}
	return &Recorder{KV: kv, gate: gate, policy: policy}
}

// Wait returns nil once every write that had returned before the call is observed. Its errors are
// those of Report.Err. What was not observed stays recorded, so Wait can be called again.
func (r *Recorder) Wait(ctx context.Context) error {
	r.mu.Lock()
	pending, generation := r.pending, r.generation
	r.mu.Unlock()
	if err := r.observe(ctx, pending); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.generation == generation {
		r.pending = writes{}
	}
	return nil
}

// Reset forgets the writes recorded so far. Use it when one can never be observed, since a restore has lost it.
func (r *Recorder) Reset() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pending = writes{}
}

func (r *Recorder) observe(ctx context.Context, w writes) error {
	ask := func(c observer.Claim) error {
		q := r.policy
		q.Claim, q.SkipHash = c, !q.Hash // It gates its own writes, which takes no comparison.
		return r.gate.Observe(ctx, q).Err()
	}
	// The write is asked about even where latest is needed too, since latest passes though a restore has lost it.
	if w.newest.Version != 0 {
		if err := ask(w.newest); errors.Is(err, observer.ErrExpired) {
			w.unknown = true
		} else if err != nil {
			return err
		}
	}
	switch {
	case w.unknown:
		return ask(observer.Claim{Latest: true})
	case w.seen > w.newest.Version:
		return ask(observer.Claim{Version: w.seen, Expect: observer.ExpectReached})
	}
	return nil
}

// record notes a call. The claim lacks its version, and has no Expect if the call changed nothing.
func (r *Recorder) record(header *pb.ResponseHeader, c observer.Claim) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.generation++
	c.Version, c.ClusterID = versioner.Version(header.GetRevision()), header.GetClusterId()
	switch {
	case c.Version == 0:
		r.pending.unknown = true
	case c.Expect == "":
		r.pending.seen = max(r.pending.seen, c.Version)
	case c.Version > r.pending.newest.Version:
		r.pending.newest = c
	}
}

// Put is part of clientv3.KV.
func (r *Recorder) Put(ctx context.Context, key, value string, opts ...clientv3.OpOption) (*clientv3.PutResponse, error) {
	resp, err := r.KV.Put(ctx, key, value, opts...)
	r.recordPut((*pb.PutResponse)(resp), key)
	return resp, err
}

// Delete is part of clientv3.KV.
func (r *Recorder) Delete(ctx context.Context, key string, opts ...clientv3.OpOption) (*clientv3.DeleteResponse, error) {
	resp, err := r.KV.Delete(ctx, key, opts...)
	r.recordDelete((*pb.DeleteRangeResponse)(resp))
	return resp, err
}

// Do is part of clientv3.KV.
func (r *Recorder) Do(ctx context.Context, op clientv3.Op) (clientv3.OpResponse, error) {
	resp, err := r.KV.Do(ctx, op)
	switch {
	case op.IsPut():
		r.recordPut((*pb.PutResponse)(resp.Put()), string(op.KeyBytes()))
	case op.IsDelete():
		r.recordDelete((*pb.DeleteRangeResponse)(resp.Del()))
	case op.IsTxn():
		r.recordTxn((*pb.TxnResponse)(resp.Txn()))
	}
	return resp, err
}

// Txn is part of clientv3.KV.
func (r *Recorder) Txn(ctx context.Context) clientv3.Txn { return txn{r.KV.Txn(ctx), r} }

type txn struct {
	inner    clientv3.Txn
	recorder *Recorder
}

func (t txn) If(comparisons ...clientv3.Cmp) clientv3.Txn {
	return txn{t.inner.If(comparisons...), t.recorder}
}
func (t txn) Then(ops ...clientv3.Op) clientv3.Txn { return txn{t.inner.Then(ops...), t.recorder} }
func (t txn) Else(ops ...clientv3.Op) clientv3.Txn { return txn{t.inner.Else(ops...), t.recorder} }

func (t txn) Commit() (*clientv3.TxnResponse, error) {
	resp, err := t.inner.Commit()
	t.recorder.recordTxn((*pb.TxnResponse)(resp))
	return resp, err
}

// The response of a call that failed is nil, in these three.

func (r *Recorder) recordPut(resp *pb.PutResponse, key string) {
	r.record(resp.GetHeader(), observer.Claim{Expect: observer.ExpectWrite, Key: key})
}

func (r *Recorder) recordDelete(resp *pb.DeleteRangeResponse) {
	var c observer.Claim
	if resp.GetDeleted() > 0 {
		c.Expect = observer.ExpectDelete
	}
	r.record(resp.GetHeader(), c)
}

func (r *Recorder) recordTxn(resp *pb.TxnResponse) {
	var c observer.Claim
	if wrote(resp) {
		c.Expect = observer.ExpectAny
	}
	r.record(resp.GetHeader(), c)
}

func wrote(resp *pb.TxnResponse) bool {
	return slices.ContainsFunc(resp.GetResponses(), func(op *pb.ResponseOp) bool {
		return op.GetResponsePut() != nil || op.GetResponseDeleteRange().GetDeleted() > 0 || wrote(op.GetResponseTxn())
	})
}
