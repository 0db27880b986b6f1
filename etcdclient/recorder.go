package etcdclient

import (
	"context"
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rvobserver/rvobserver/internal/core/writelog"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

// Recorder is a clientv3.KV that notes its writes, so that the program can wait for them before it reads.
// It never fails or holds up a write. It is safe for concurrent use; use one for each cluster.
type Recorder struct {
	clientv3.KV
	gate   *observer.Observer
	policy observer.Question

	mu      sync.Mutex
	changes writelog.Log[change]
	unnamed unnamed
	// generation numbers the calls, so that Wait keeps what came while it asked.
	generation uint64
}

// unnamed is what is still to be observed of the calls that are not known to have changed a key.
type unnamed struct {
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
	changes, rest, generation := r.changes.All(), r.unnamed, r.generation
	r.mu.Unlock()
	for _, c := range changes {
		if err := r.observeChange(ctx, c); err != nil {
			return err
		}
		r.mu.Lock()
		r.changes.Remove(c)
		r.mu.Unlock()
	}
	var err error
	if rest.unknown {
		err = r.ask(ctx, observer.Claim{Latest: true})
	} else if rest.seen != 0 {
		err = r.ask(ctx, observer.Claim{Version: rest.seen, Expect: observer.ExpectReached})
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil && r.generation == generation {
		r.unnamed = unnamed{}
	}
	return err
}

// Reset forgets the writes recorded so far. Use it when one can never be observed, since a restore has lost it.
func (r *Recorder) Reset() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.changes, r.unnamed = writelog.Log[change]{}, unnamed{}
}

func (r *Recorder) ask(ctx context.Context, c observer.Claim) error {
	q := r.policy
	q.Claim, q.SkipHash = c, true // It gates its own writes, which takes no comparison.
	return r.gate.Observe(ctx, q).Err()
}

// record notes a call, and those of its operations that changed a key. The header is nil if it failed.
func (r *Recorder) record(header *pb.ResponseHeader, changed []clientv3.Op) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.generation++
	switch version := versioner.Version(header.GetRevision()); {
	case version == 0:
		r.unnamed.unknown = true
	case len(changed) == 0:
		r.unnamed.seen = max(r.unnamed.seen, version)
	default:
		// A transaction is kept or lost as a whole, so one of its changes stands for it.
		r.changes.Add(newChange(changed[0], header), version)
		for _, c := range r.changes.All() {
			c.noteDeletes(changed, version)
		}
	}
}

// Put is part of clientv3.KV.
func (r *Recorder) Put(ctx context.Context, key, value string, opts ...clientv3.OpOption) (*clientv3.PutResponse, error) {
	resp, err := r.KV.Put(ctx, key, value, opts...)
	r.recordPut((*pb.PutResponse)(resp), clientv3.OpPut(key, ""))
	return resp, err
}

// Delete is part of clientv3.KV.
func (r *Recorder) Delete(ctx context.Context, key string, opts ...clientv3.OpOption) (*clientv3.DeleteResponse, error) {
	resp, err := r.KV.Delete(ctx, key, opts...)
	r.recordDelete((*pb.DeleteRangeResponse)(resp), clientv3.OpDelete(key, opts...))
	return resp, err
}

// Do is part of clientv3.KV.
func (r *Recorder) Do(ctx context.Context, op clientv3.Op) (clientv3.OpResponse, error) {
	resp, err := r.KV.Do(ctx, op)
	switch {
	case op.IsPut():
		r.recordPut((*pb.PutResponse)(resp.Put()), op)
	case op.IsDelete():
		r.recordDelete((*pb.DeleteRangeResponse)(resp.Del()), op)
	case op.IsTxn():
		r.recordTxn((*pb.TxnResponse)(resp.Txn()), op)
	}
	return resp, err
}

// Txn is part of clientv3.KV.
func (r *Recorder) Txn(ctx context.Context) clientv3.Txn {
	return &txn{inner: r.KV.Txn(ctx), recorder: r}
}

type txn struct {
	inner           clientv3.Txn
	recorder        *Recorder
	then, otherwise []clientv3.Op
}

func (t *txn) If(comparisons ...clientv3.Cmp) clientv3.Txn {
	t.inner = t.inner.If(comparisons...)
	return t
}

func (t *txn) Then(ops ...clientv3.Op) clientv3.Txn {
	t.inner, t.then = t.inner.Then(ops...), append(t.then, ops...)
	return t
}

func (t *txn) Else(ops ...clientv3.Op) clientv3.Txn {
	t.inner, t.otherwise = t.inner.Else(ops...), append(t.otherwise, ops...)
	return t
}

func (t *txn) Commit() (*clientv3.TxnResponse, error) {
	resp, err := t.inner.Commit()
	t.recorder.recordTxn((*pb.TxnResponse)(resp), clientv3.OpTxn(nil, t.then, t.otherwise))
	return resp, err
}

// The response of a call that failed is nil, in these three.

func (r *Recorder) recordPut(resp *pb.PutResponse, op clientv3.Op) {
	r.record(resp.GetHeader(), []clientv3.Op{op})
}

func (r *Recorder) recordDelete(resp *pb.DeleteRangeResponse, op clientv3.Op) {
	var changed []clientv3.Op
	if resp.GetDeleted() > 0 {
		changed = append(changed, op)
	}
	r.record(resp.GetHeader(), changed)
}

func (r *Recorder) recordTxn(resp *pb.TxnResponse, op clientv3.Op) {
	r.record(resp.GetHeader(), changedBy(op, resp))
}

// changedBy returns the operations of a transaction that changed a key.
func changedBy(txn clientv3.Op, resp *pb.TxnResponse) (changed []clientv3.Op) {
	_, then, ops := txn.Txn()
	if resp.GetSucceeded() {
		ops = then
	}
	results := resp.GetResponses()
	for i, op := range ops[:min(len(ops), len(results))] {
		if op.IsTxn() {
			changed = append(changed, changedBy(op, results[i].GetResponseTxn())...)
		} else if op.IsPut() || results[i].GetResponseDeleteRange().GetDeleted() > 0 {
			changed = append(changed, op)
		}
	}
	return changed
}
