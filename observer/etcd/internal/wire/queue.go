package wire

import (
	"context"
	"errors"
	"slices"
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
)

const (
	// maxReads bounds the requests for keys that are in flight on one member.
	maxReads = 4
	// A request holds at most maxBatch keys, and no more than would fill batchBytes
	// if each were as large as the largest so far. Before any answer it holds firstBatch.
	maxBatch, firstBatch, batchBytes = 64, 4, 4 << 20
	// splitInto is how many parts a batch that has failed is tried again in.
	splitInto = 8
)

// readQueue holds the reads of keys that wait for a turn. Those that wait together go in one transaction.
type readQueue struct {
	mu      sync.Mutex
	waiting []*keyRead
	senders int
	// maxOps falls when the member refuses a transaction as too long.
	maxOps int
	// largest is the size of the largest key and value so far, and zero before any answer.
	largest int
	// compacted is a revision below which the member is known to refuse reads.
	compacted int64
}

type keyRead struct {
	ctx context.Context
	req *pb.RangeRequest
	// batch is the most keys of a request that it may be in.
	batch int
	// done is closed once resp and err are set.
	done chan struct{}
	resp *pb.RangeResponse
	err  error
}

func (r *keyRead) answer(resp *pb.RangeResponse, err error) {
	if is(err, rpctypes.ErrGRPCCompacted) {
		err = cause.Compacted
	}
	r.resp, r.err = resp, forbidding(err, cause.GrantKey)
	close(r.done)
}

func (r *keyRead) below(compacted int64) bool {
	return r.req.Revision > 0 && r.req.Revision < compacted
}

// read gives the result that the request would have had alone, whatever it is sent with.
func (c *Conn) read(ctx context.Context, req *pb.RangeRequest) (*pb.RangeResponse, error) {
	r := &keyRead{ctx: ctx, req: req, batch: 1, done: make(chan struct{})}
	// A learner refuses transactions.
	if req.Serializable && req.RangeEnd == nil && c.release.readOnlyTxns && c.Access != AsLearner {
		r.batch = maxBatch
	}
	c.queue.mu.Lock()
	if c.queue.senders == maxReads {
		c.Backlog.Add(1)
		defer c.Backlog.Leave(ctx)
	}
	c.queue.waiting = append(c.queue.waiting, r)
	c.startSenders()
	c.queue.mu.Unlock()
	select {
	case <-r.done:
		return r.resp, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-c.transport.life.Done():
		return nil, context.Cause(c.transport.life)
	}
}

// startSenders starts none once Close has begun. The caller holds the queue's lock.
func (c *Conn) startSenders() {
	q := &c.queue
	for q.senders < maxReads && c.transport.life.Err() == nil {
		batch := q.take()
		if batch == nil {
			return
		}
		q.senders++
		c.running.Go(func() {
			again := c.send(batch)
			q.mu.Lock()
			defer q.mu.Unlock()
			q.senders--
			q.waiting = slices.Insert(q.waiting, 0, again...)
			c.startSenders()
		})
	}
}

// take returns the reads of the next request, and settles those that need none. The caller holds q.mu.
func (q *readQueue) take() (batch []*keyRead) {
	limit := min(firstBatch, q.maxOps)
	if q.largest > 0 {
		limit = min(batchBytes/q.largest, q.maxOps)
	}
	for len(q.waiting) > 0 {
		switch r := q.waiting[0]; {
		case r.ctx.Err() != nil:
		case r.below(q.compacted):
			r.answer(nil, rpctypes.ErrGRPCCompacted)
		case batch != nil && (r.batch != batch[0].batch || len(batch) >= min(r.batch, limit)):
			return batch
		default:
			batch = append(batch, r)
		}
		q.waiting[0], q.waiting = nil, q.waiting[1:]
	}
	return batch
}

// send makes one request, and returns the reads that must be tried again.
func (c *Conn) send(batch []*keyRead) (again []*keyRead) {
	if r := batch[0]; len(batch) == 1 {
		resp, err := c.kv.Range(r.ctx, r.req)
		c.queue.measure(resp)
		r.answer(resp, err)
		return nil
	}
	txn := &pb.TxnRequest{}
	for _, r := range batch {
		txn.Success = append(txn.Success, &pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: r.req}})
	}
	// No caller's deadline may end the others' reads. If the member hangs, the heartbeat ends the connection.
	resp, err := c.kv.Txn(c.transport.life, txn)
	results := resp.GetResponses()
	switch {
	case err == nil && len(results) == len(batch) && !slices.ContainsFunc(results, lacksRange):
		for i, r := range batch {
			c.queue.measure(results[i].GetResponseRange())
			r.answer(results[i].GetResponseRange(), nil)
		}
		return nil
	case isTransport(err), errors.As(err, new(*feed.Break)):
		for _, r := range batch {
			r.answer(nil, err) // it is about the connection or the login, and no key
		}
		return nil
	case is(err, rpctypes.ErrGRPCTooManyOps):
		c.queue.mu.Lock()
		defer c.queue.mu.Unlock()
		c.queue.maxOps = min(c.queue.maxOps, len(batch)/2)
		return batch
	case is(err, rpctypes.ErrGRPCCompacted) && c.learnCompacted(batch):
		return batch
	}
	// One key fails a whole transaction, so narrow it down until that key is alone.
	for _, r := range batch {
		r.batch = (len(batch) + splitInto - 1) / splitInto
	}
	return batch
}

func lacksRange(op *pb.ResponseOp) bool { return op.GetResponseRange() == nil }

func (q *readQueue) measure(resp *pb.RangeResponse) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if resp != nil {
		q.largest = max(q.largest, 1)
	}
	for _, kv := range resp.GetKvs() {
		q.largest = max(q.largest, len(kv.Key)+len(kv.Value))
	}
}

// learnCompacted reports whether it has found out which reads of a batch are of compacted revisions.
// Most of a file of old keys may be, and narrowing each down would take more requests than no batch at all.
func (c *Conn) learnCompacted(batch []*keyRead) bool {
	ctx, cancel := context.WithTimeout(c.transport.life, silentReplay)
	defer cancel()
	at, _ := c.compactRevision(ctx, batch[0].req.Key) // without it, the batch is split
	c.queue.mu.Lock()
	defer c.queue.mu.Unlock()
	c.queue.compacted = max(c.queue.compacted, int64(at))
	return slices.ContainsFunc(batch, func(r *keyRead) bool { return r.below(c.queue.compacted) })
}
