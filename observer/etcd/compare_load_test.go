package etcd_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/observer"
)

type answerFunc = func() (any, error)

// load is what the members of a farCluster were asked for. Each hash takes a second.
type load struct {
	size, keys   int64
	refuseHashes bool

	hashes, keyPages, valuePages, hashing atomic.Int64
	overlapped                            atomic.Bool
}

func (l *load) intercept(_ context.Context, _ uint64, req any, answer answerFunc) (any, error) {
	resp, err := answer()
	switch req := req.(type) {
	case *pb.StatusRequest:
		resp.(*pb.StatusResponse).DbSizeInUse = l.size
	case *pb.HashKVRequest:
		if l.refuseHashes {
			return nil, rpctypes.ErrGRPCPermissionDenied
		}
		l.hashes.Add(1)
		if l.hashing.Add(1) > 1 {
			l.overlapped.Store(true)
		}
		defer l.hashing.Add(-1)
		time.Sleep(time.Second)
	case *pb.RangeRequest:
		switch {
		case len(req.RangeEnd) == 0:
		case req.Limit == 1:
			resp.(*pb.RangeResponse).Count = l.keys
		case req.KeysOnly:
			l.keyPages.Add(1)
		default:
			l.valuePages.Add(1)
		}
	}
	return resp, err
}

func (l *load) String() string {
	return fmt.Sprintf("%d hashes, %d keys, %d values", l.hashes.Load(), l.keyPages.Load(), l.valuePages.Load())
}

func (l *load) open(t *testing.T) *observer.Observer {
	return (&farCluster{version: "3.7.4", intercept: l.intercept}).open(t)
}

func stopping(name string) observer.Question {
	return observer.Question{Claim: observer.Claim{Latest: true}, Stopping: []string{name}}
}

func TestWhatAComparisonReads(t *testing.T) {
	type ask func(context.Context, *observer.Observer) (ok bool, message string)
	question := func(q observer.Question) ask {
		return func(ctx context.Context, o *observer.Observer) (bool, string) {
			r := o.Observe(ctx, q)
			return r.OK, r.Message
		}
	}
	diff := func(opts observer.DiffOptions) ask {
		return func(ctx context.Context, o *observer.Observer) (bool, string) {
			r := o.Diff(ctx, opts)
			return r.OK, r.Message
		}
	}
	const small, large = 256 << 20, 256<<20 + 1
	const hashes, keys, values = "3 hashes, 0 keys, 0 values", "0 hashes, 3 keys, 0 values", "0 hashes, 0 keys, 3 values"
	pods := observer.Question{Claim: observer.Claim{Latest: true, Resource: "pods"}, Tier: observer.Etcd}
	for name, tc := range map[string]struct {
		load       *load
		ask        ask
		want, says string
	}{
		"latest":                  {&load{size: small}, question(latest()), hashes, ""},
		"latest, large":           {&load{size: large}, question(latest()), keys, "too large"},
		"latest, of unknown size": {&load{}, question(latest()), keys, "may not learn"},
		"latest, not as root":     {&load{size: small, refuseHashes: true}, question(latest()), keys, "may not ask"},
		"a few pods":              {&load{size: small, keys: 10}, question(pods), values, ""},
		"many pods":               {&load{size: small, keys: 100_000}, question(pods), hashes, ""},
		"many pods, large":        {&load{size: large, keys: 100_000}, question(pods), keys, "too large"},
		"stopping":                {&load{size: small}, question(stopping("m1")), hashes, ""},
		"stopping, large":         {&load{size: large}, question(stopping("m1")), values, ""},
		"stopping, not as root":   {&load{size: small, refuseHashes: true}, question(stopping("m1")), values, ""},
		"diff":                    {&load{size: small}, diff(observer.DiffOptions{}), hashes, ""},
		"diff, large":             {&load{size: large}, diff(observer.DiffOptions{}), values, ""},
		"the scrub":               {&load{size: small}, diff(observer.DiffOptions{Gentle: true}), values, ""},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ok, message := tc.ask(t.Context(), tc.load.open(t))
				narrowed := strings.Contains(message, "not its values")
				if !ok || tc.load.String() != tc.want || narrowed != (tc.says != "") || !strings.Contains(message, tc.says) {
					t.Errorf("read %s, want %s with %q: %s", tc.load, tc.want, tc.says, message)
				}
			})
		})
	}
}

func TestOneMemberIsHashedAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &load{size: 1 << 20, keys: 900}
		o := l.open(t)
		var asking sync.WaitGroup
		for range 4 {
			asking.Go(func() {
				var shown []string
				show := func(p observer.DiffProgress) {
					if p.Done > 0 {
						shown = append(shown, fmt.Sprint(p.Done, "/", p.Total))
					}
				}
				r := o.Diff(t.Context(), observer.DiffOptions{Progress: show})
				if !r.OK || !slices.Equal(shown, []string{"300/900", "600/900", "900/900"}) {
					t.Errorf("after the progress %v: %s", shown, r.Message)
				}
			})
		}
		if asking.Wait(); l.overlapped.Load() {
			t.Error("two hashes ran at once")
		}
	})
}

// The last of the questions waits 9 s for its turn.
func TestAQuestionEarnsTimeWhileThoseAheadAdvance(t *testing.T) {
	for timeout, want := range map[time.Duration]bool{0: true, observer.DefaultTimeout: false} {
		synctest.Test(t, func(t *testing.T) {
			o, q := (&load{size: 1 << 20, keys: 900}).open(t), latest()
			q.Timeout = timeout
			passed := async.Map([]observer.Question{q, q, q, q}, func(q observer.Question) bool {
				return o.Observe(t.Context(), q).OK
			})
			if all := !slices.Contains(passed, false); all != want {
				t.Errorf("with the timeout %v: %v", timeout, passed)
			}
			time.Sleep(time.Second) // A member finishes a hash that nobody waits for.
		})
	}
}

func TestTheScrubGivesWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		endless := func(_ context.Context, _ uint64, req any, answer answerFunc) (any, error) {
			resp, err := answer()
			if req, ok := req.(*pb.RangeRequest); ok && req.Limit > 1 {
				page := resp.(*pb.RangeResponse)
				page.Kvs, page.More = []*mvccpb.KeyValue{{Key: req.Key, ModRevision: 2}}, true
			}
			return resp, err
		}
		o := (&farCluster{version: "3.7.4", intercept: endless}).open(t)
		var scrubbing sync.WaitGroup
		defer scrubbing.Wait()
		scrubbing.Go(func() { o.Diff(t.Context(), observer.DiffOptions{Gentle: true, Timeout: 20 * time.Second}) })
		time.Sleep(5 * time.Second)
		if r := o.Observe(t.Context(), latest()); !r.OK {
			t.Error(r.Message)
		}
	})
}

// The others' hashes are equal to its own, as of its revision.
func TestAMemberThatLostTheLastWriteSetsNoRevision(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		short := func(_ context.Context, id uint64, req any, answer answerFunc) (any, error) {
			if req, ok := req.(*pb.HashKVRequest); ok && id == 1 && req.Revision == farRevision {
				return nil, rpctypes.ErrGRPCFutureRev
			}
			resp, err := answer()
			if id == 1 && err == nil {
				resp.(interface{ GetHeader() *pb.ResponseHeader }).GetHeader().Revision--
			}
			return resp, err
		}
		r := (&farCluster{version: "3.7.4", intercept: short}).open(t).Diff(t.Context(), observer.DiffOptions{})
		if r.Verdict != diverged || !strings.Contains(r.Message, "m1 has diverged") {
			t.Errorf("got %s: %s", r.Verdict, r.Message)
		}
	})
}

func TestAQuestionDoesNotWaitForAMemberThatIsDown(t *testing.T) {
	// slow has m3 take so long over each linearizable read.
	slow := func(by time.Duration) *farCluster {
		return &farCluster{intercept: func(ctx context.Context, id uint64, req any, answer answerFunc) (any, error) {
			if req, ok := req.(*pb.RangeRequest); ok && id == 3 && !req.Serializable {
				select {
				case <-time.After(by):
				case <-ctx.Done():
				}
			}
			return answer()
		}}
	}
	for name, tc := range map[string]struct {
		cluster *farCluster
		q       observer.Question
		within  time.Duration
	}{
		// It takes 12 round trips, or 15 by the order of the answers. Waiting for the dead member would take ten more.
		"dead":             {&farCluster{dead: 3}, byMajority(latest()), 16 * roundTrip},
		"dead, stopping":   {&farCluster{dead: 3}, stopping("m3"), 20 * roundTrip},
		"frozen":           {slow(time.Hour), byMajority(latest()), time.Second + 16*roundTrip},
		"frozen, stopping": {slow(time.Hour), stopping("m3"), time.Second + 20*roundTrip},
		"only slow":        {slow(3 * time.Second), latest(), 20 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				tc.cluster.version, tc.q.Timeout = "3.7.4", time.Minute
				start := time.Now()
				if r := tc.cluster.open(t).Observe(t.Context(), tc.q); !r.OK || time.Since(start) > tc.within {
					t.Errorf("after %v, want at most %v: %s", time.Since(start), tc.within, r.Message)
				}
			})
		})
	}
}

func TestASlowMemberStillBreaksATie(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		altered := func(_ context.Context, id uint64, req any, answer answerFunc) (any, error) {
			resp, err := answer()
			if status, ok := resp.(*pb.StatusResponse); ok {
				status.DbSizeInUse = 1 << 30
			}
			if req, ok := req.(*pb.RangeRequest); ok && len(req.RangeEnd) > 0 {
				kv := &mvccpb.KeyValue{Key: []byte("a"), Value: fmt.Append(nil, id == 1), ModRevision: 2}
				if resp.(*pb.RangeResponse).Kvs = []*mvccpb.KeyValue{kv}; id == 3 {
					time.Sleep(3 * time.Second)
				}
			}
			return resp, err
		}
		q := stopping("m3")
		q.Timeout = time.Minute
		r := (&farCluster{version: "3.7.4", intercept: altered}).open(t).Observe(t.Context(), q)
		if !strings.Contains(r.Message, "m1 has diverged") || strings.Contains(r.Message, "m2") {
			t.Errorf("got %s: %s", r.Verdict, r.Message)
		}
	})
}

func TestAQuestionConfirmsOneDifferenceForEachMember(t *testing.T) {
	const keys = 1000
	key := func(i int) string { return fmt.Sprintf("k%04d", i) }
	// m3 has lost a write, so all its revisions are lower. The member alsoWrong has another value for the last key.
	for says, alsoWrong := range map[string]uint64{"safe to stop m3": 0, "m1 has diverged": 1} {
		synctest.Test(t, func(t *testing.T) {
			var rereads atomic.Int64
			shifted := func(_ context.Context, id uint64, req any, answer answerFunc) (any, error) {
				resp, err := answer()
				if status, ok := resp.(*pb.StatusResponse); ok {
					status.DbSizeInUse = 1 << 30
				}
				read, ok := req.(*pb.RangeRequest)
				if !ok || len(read.RangeEnd) == 0 {
					return resp, err
				}
				if id == 2 && !read.Serializable {
					rereads.Add(1)
				}
				page := resp.(*pb.RangeResponse)
				for i := range keys {
					if end := string(read.RangeEnd); key(i) < string(read.Key) || end != "\x00" && key(i) >= end {
						continue
					}
					kv := &mvccpb.KeyValue{Key: []byte(key(i)), ModRevision: 5 - int64(id/3)}
					kv.Value = fmt.Append(nil, id == alsoWrong && i == keys-1)
					if page.Count++; page.Count <= read.Limit {
						page.Kvs = append(page.Kvs, kv)
					}
				}
				page.More = page.Count > read.Limit
				return page, nil
			}
			q := stopping("m3")
			q.Timeout = time.Minute
			r := (&farCluster{version: "3.7.4", intercept: shifted}).open(t).Observe(t.Context(), q)
			if !strings.Contains(r.Message, says) || rereads.Load() > 12 {
				t.Errorf("after %d reads of suspects: %s\nwant %q", rereads.Load(), r.Message, says)
			}
		})
	}
}
