package wire

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

// scripted stands in for a member where a test needs exact timing, or a reply too costly to provoke.
type scripted struct {
	unary func(ctx context.Context, reply any) error
	watch func(ctx context.Context, from int64) (*pb.WatchResponse, error)
	// refusal, if set, is the reason for which every watcher is cancelled at once.
	refusal string
}

// with runs the test on a connection whose calls all end at the script. Nothing is dialled.
func (s scripted) with(t *testing.T, test func(*testing.T, *Conn)) {
	synctest.Test(t, func(t *testing.T) {
		c := (&Dialer{Username: "user"}).newConn(nil)
		var err error
		c.grpc, err = grpc.NewClient("passthrough:///unused", grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithChainUnaryInterceptor(c.intercept,
				func(ctx context.Context, _ string, _, reply any, _ *grpc.ClientConn, _ grpc.UnaryInvoker, _ ...grpc.CallOption) error {
					return s.unary(ctx, reply)
				}),
			grpc.WithStreamInterceptor(
				func(ctx context.Context, _ *grpc.StreamDesc, _ *grpc.ClientConn, _ string, _ grpc.Streamer, _ ...grpc.CallOption) (grpc.ClientStream, error) {
					return &scriptedWatch{refusal: s.refusal, next: func(from int64) (*pb.WatchResponse, error) { return s.watch(ctx, from) }}, nil
				}))
		if err != nil {
			t.Fatal(err)
		}
		defer c.grpc.Close()
		c.kv, c.Access = pb.NewKVClient(c.grpc), WatchAll
		test(t, c)
	})
}

type scriptedWatch struct {
	grpc.ClientStream
	next    func(from int64) (*pb.WatchResponse, error)
	from    int64
	refusal string
	created bool
}

func (w *scriptedWatch) SendMsg(m any) error {
	w.from = m.(*pb.WatchRequest).GetCreateRequest().GetStartRevision()
	return nil
}

func (w *scriptedWatch) RecvMsg(m any) error {
	into := m.(*pb.WatchResponse)
	if !w.created {
		w.created, into.Created = true, true
		into.Canceled, into.CancelReason = w.refusal != "", w.refusal
		return nil
	}
	resp, err := w.next(w.from)
	into.Events, into.CompactRevision = resp.GetEvents(), resp.GetCompactRevision()
	return err
}

// catchUp answers as etcd does: after 100 ms, with 1,000 revisions.
func catchUp(from int64) *pb.WatchResponse {
	time.Sleep(100 * time.Millisecond)
	resp := &pb.WatchResponse{}
	for i := range int64(1000) {
		resp.Events = append(resp.Events, &mvccpb.Event{Kv: &mvccpb.KeyValue{Key: []byte("k"), ModRevision: from + i}})
	}
	return resp
}

func TestALoginThatHangsHoldsNobodyPastTheDeadline(t *testing.T) {
	scripted{unary: func(ctx context.Context, reply any) error {
		if _, login := reply.(*pb.AuthenticateResponse); !login {
			return rpctypes.ErrGRPCInvalidAuthToken
		}
		<-ctx.Done()
		return ctx.Err()
	}}.with(t, func(t *testing.T, c *Conn) {
		var heartbeat sync.WaitGroup
		defer heartbeat.Wait()
		long, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		heartbeat.Go(func() { _, _ = c.Read(long, 0) })
		synctest.Wait()

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := c.Key(ctx, "k", 0, false); err == nil || long.Err() != nil {
			t.Errorf("the read waited for the heartbeat's login, and gave %v", err)
		}
	})
}

// Early releases of 3.4 and 3.5 refuse a watch with an expired token as "permission denied".
func TestAnExpiredTokenIsNoRefusal(t *testing.T) {
	hasToken := func(ctx context.Context) bool {
		md, _ := metadata.FromOutgoingContext(ctx)
		return len(md.Get(rpctypes.TokenFieldNameGRPC)) > 0
	}
	scripted{
		unary: func(ctx context.Context, reply any) error {
			if _, login := reply.(*pb.AuthenticateResponse); !login && !hasToken(ctx) {
				return rpctypes.ErrGRPCInvalidAuthToken
			}
			return nil
		},
		watch: func(ctx context.Context, from int64) (*pb.WatchResponse, error) {
			if !hasToken(ctx) {
				return nil, rpctypes.ErrGRPCPermissionDenied
			}
			return catchUp(from), nil
		},
	}.with(t, func(t *testing.T, c *Conn) {
		if _, err := c.Replay(t.Context(), 5, 9); err != nil && EvidenceOf(err).State == observer.StateDenied {
			t.Errorf("the first try is final: %v", err)
		}
		if _, err := c.Replay(t.Context(), 5, 9); err != nil {
			t.Errorf("the second try: %v", err)
		}
	})
}

// Early releases of 3.4 read no more from a stream once they have refused a watcher on it.
func TestARefusedWatcherMayDeafenItsStream(t *testing.T) {
	scripted{refusal: rpctypes.ErrGRPCPermissionDenied.Error(), watch: func(ctx context.Context, _ int64) (*pb.WatchResponse, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}}.with(t, func(t *testing.T, c *Conn) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if got, err := c.tryWatches(ctx); got != WatchNothing || err != nil {
			t.Errorf("got %v, %v", got, err)
		}
	})
}

func TestAReplayTooLargeToReceiveIsNotTriedAgain(t *testing.T) {
	scripted{watch: func(context.Context, int64) (*pb.WatchResponse, error) {
		return nil, status.Error(codes.ResourceExhausted, "grpc: received message larger than max")
	}}.with(t, func(t *testing.T, c *Conn) {
		if _, err := c.replayOf(t.Context(), 5, 9); !errors.As(err, new(cause.Gap)) {
			t.Errorf("got %v", err)
		}
	})
}

func TestQuestionsAboutThePastShareReplays(t *testing.T) {
	for _, compacted := range []int64{0, 1450} {
		t.Run(fmt.Sprint("compacted at ", compacted), func(t *testing.T) {
			var scans atomic.Int64
			scripted{watch: func(_ context.Context, from int64) (*pb.WatchResponse, error) {
				if scans.Add(1); from < compacted {
					return &pb.WatchResponse{CompactRevision: compacted}, nil
				}
				return catchUp(from), nil
			}}.with(t, func(t *testing.T, c *Conn) {
				var asking sync.WaitGroup
				for v := versioner.Version(3000); v > 0; v -= 100 {
					asking.Go(func() {
						if shown, err := c.replayOf(t.Context(), v, 5000); shown.covers(v) != (int64(v) > compacted) {
							t.Errorf("at %d: covered %t, %v", v, shown.covers(v), err)
						}
					})
					synctest.Wait()
				}
				asking.Wait()
				if n := scans.Load(); n > 5 {
					t.Errorf("%d replays for 30 versions, the newest first", n)
				}
			})
		})
	}
}

// etcd's sort is not stable, and differs between the Go releases that it is built with.
func TestKeysOfOneRevisionMayComeInAnyOrder(t *testing.T) {
	keys := []*mvccpb.KeyValue{{Key: []byte("a"), ModRevision: 5}, {Key: []byte("b"), ModRevision: 5}}
	scripted{unary: func(_ context.Context, reply any) error {
		slices.Reverse(keys)
		reply.(*pb.RangeResponse).Kvs = keys
		return nil
	}}.with(t, func(t *testing.T, c *Conn) {
		one, _ := c.PrefixDigest(t.Context(), 5)
		if other, err := c.PrefixDigest(t.Context(), 5); one != other || one <= feed.NotWritten {
			t.Errorf("got %+v and %+v, %v", one, other, err)
		}
	})
}

func TestAlarmsAreAskedForOneAtATime(t *testing.T) {
	var inFlight atomic.Int64
	scripted{unary: func(context.Context, any) error {
		if inFlight.Add(1) > 1 {
			t.Error("two requests at once")
		}
		time.Sleep(time.Millisecond)
		inFlight.Add(-1)
		return nil
	}}.with(t, func(t *testing.T, c *Conn) {
		var asking sync.WaitGroup
		for range 3 {
			asking.Go(func() { _, _ = c.Alarms(t.Context()) })
		}
		asking.Wait()
	})
}

func TestAlarmsWhereTheStatusIsForRoot(t *testing.T) {
	var lists int
	var listErr error
	scripted{unary: func(_ context.Context, reply any) error {
		switch reply := reply.(type) {
		case *pb.StatusResponse:
			return rpctypes.ErrGRPCPermissionDenied
		case *pb.AlarmResponse:
			lists++
			reply.Alarms = []*pb.AlarmMember{{Alarm: pb.AlarmType_CORRUPT}}
			return listErr
		}
		return nil
	}}.with(t, func(t *testing.T, c *Conn) {
		read := func() (Alarms, error) { return c.RecentAlarms(t.Context()) }
		for range 15 {
			if alarms, err := read(); err != nil || !alarms.DoubtData() {
				t.Fatalf("got %v, %v", alarms, err)
			}
			time.Sleep(time.Second)
		}
		if lists != 2 {
			t.Errorf("%d raft entries in 15 s, want 2", lists)
		}
		listErr = rpctypes.ErrGRPCPermissionDenied
		time.Sleep(listedAlarmsLast)
		if _, err := read(); err == nil || EvidenceOf(err).Cause != cause.GrantAlarms {
			t.Errorf("got %v, want the refusal", err)
		}
	})
}

func TestWhatAReleaseIsTrustedWith(t *testing.T) {
	for version, want := range map[string]release{
		"": {}, "3.4.22": {}, "3.4.23": {readOnlyTxns: true},
		"3.5.0": {linearizableLists: true}, "3.5.6": {linearizableLists: true},
		"3.5.7": {true, true, false, false}, "3.5.36": {true, true, true, false},
		"3.6.0-rc.1": {true, true, false, false}, "3.6.17": {true, true, true, false},
		"3.7.0": {true, true, true, true}, "3.10.0": {true, true, true, true},
	} {
		if got := releaseOf(version); got != want {
			t.Errorf("%q: got %+v", version, got)
		}
	}
}

func TestAPasswordIsNotSentBeforeTheServerHasSpoken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := net.Pipe()
		sent := make(chan []byte)
		go func() { all, _ := io.ReadAll(theirs); sent <- all }()
		d := &Dialer{Username: "user", Password: "secret", Network: func(context.Context, string) (net.Conn, error) { return ours, nil }}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := d.Dial(ctx, Endpoint{address: "m0.example:2379"})
		if all := <-sent; err == nil || len(all) == 0 || bytes.Contains(all, []byte("secret")) {
			t.Errorf("sent %q, and got %v", all, err)
		}
	})
}
