package wire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

// Access is what a member lets us watch.
type Access int

// The kinds of access.
const (
	WatchNothing Access = iota
	WatchPrefix
	WatchAll
	// AsLearner is a member that serves serializable reads and nothing else.
	AsLearner
)

// retryAccess is how often a member that refused the watch is asked again.
const retryAccess = 2 * time.Second

// watchStream is a raw watch, which reports every break. Cancel its context to close it.
type watchStream struct {
	conn *Conn
	pb.Watch_WatchClient
}

func (c *Conn) openWatch(ctx context.Context) (watchStream, error) {
	stream, err := pb.NewWatchClient(c.grpc).Watch(withToken(ctx, c.token.Load()))
	return watchStream{c, stream}, err
}

// keysUnder returns the range of a prefix; for the empty one, of all keys.
func keysUnder(prefix string) (key, end []byte) {
	end = []byte(prefix)
	if prefix == "" {
		return []byte{0}, []byte{0}
	}
	for i := len(end) - 1; i >= 0; i-- {
		if end[i] < 0xff {
			end[i]++
			return []byte(prefix), end[:i+1]
		}
	}
	return []byte(prefix), []byte{0}
}

// create starts a watcher at from, or with zero at the present, and returns the member's revision.
func (w watchStream) create(key, end []byte, from versioner.Version) (versioner.Version, error) {
	create := &pb.WatchCreateRequest{Key: key, RangeEnd: end, StartRevision: int64(from)}
	// A failed Send says only EOF; the cause comes from Recv.
	_ = w.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: create}})
	for {
		if resp, err := w.next(); err != nil || resp.Created {
			return versioner.Version(resp.GetHeader().GetRevision()), err
		}
	}
}

// compactedError says that a watch began below the member's compact revision.
type compactedError struct{ at versioner.Version }

func (e compactedError) Error() string { return fmt.Sprintf("compacted at %d", e.at) }

func (w watchStream) next() (*pb.WatchResponse, error) {
	resp, err := w.Recv()
	if err != nil {
		return nil, err
	}
	switch err := w.conn.verify(resp.Header); {
	case err != nil:
		return nil, err
	case resp.CompactRevision != 0:
		return nil, compactedError{versioner.Version(resp.CompactRevision)}
	case resp.Canceled:
		return nil, cause.EtcdSays("the watch was cancelled: " + resp.CancelReason)
	}
	return resp, nil
}

// never is a start from which a watcher gets no events.
const never = math.MaxInt64

// tryWatch creates a watcher that lasts as long as ctx.
// Each has its own stream, since old releases stop reading one after a refusal.
func (c *Conn) tryWatch(ctx context.Context, key, end []byte, from versioner.Version) error {
	w, err := c.openWatch(ctx)
	if err == nil {
		_, err = w.create(key, end, from)
	}
	return err
}

// tryWatches finds out what may be watched, and leaves a watcher of the probe key for refuseProxy.
func (c *Conn) tryWatches(ctx context.Context) (Access, error) {
	var probeErr, prefixErr error
	var trying sync.WaitGroup
	trying.Go(func() { probeErr = c.tryWatch(ctx, c.probeKey(), nil, 0) })
	if c.cfg.WatchPrefix != "" {
		key, end := keysUnder(c.cfg.WatchPrefix)
		trying.Go(func() { prefixErr = c.tryWatch(ctx, key, end, never) })
	}
	key, end := keysUnder("")
	allErr := c.tryWatch(ctx, key, end, never)
	trying.Wait()
	switch {
	case isLearner(probeErr), isLearner(allErr):
		return AsLearner, nil
	case probeErr != nil && !IsForbidden(probeErr):
		return 0, probeErr
	case !IsForbidden(allErr):
		return WatchAll, allErr
	case c.cfg.WatchPrefix != "" && !IsForbidden(prefixErr):
		return WatchPrefix, prefixErr
	}
	return WatchNothing, nil
}

// refuseProxy detects a grpc-proxy, which answers a second watcher of a key itself, as member 0.
// It does so only once the first has been answered, so this cannot go out with tryWatches.
func (c *Conn) refuseProxy(ctx context.Context) error {
	if err := c.tryWatch(ctx, c.probeKey(), nil, never); !IsForbidden(err) {
		return err
	}
	return nil
}

// Watch is part of feed.Source. It also ends the session once the connection can no longer be used.
func (c *Conn) Watch(ctx context.Context, sink feed.Sink) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.transport.life, cancel)()
	err := c.watch(ctx, sink)
	return cmp.Or(context.Cause(c.transport.life), err)
}

func (c *Conn) watch(ctx context.Context, sink feed.Sink) error {
	if c.cfg.Direct || c.Access == WatchNothing || c.Access == AsLearner {
		sink.Begin(c.firstRevision, feed.Scope{})
		return c.awaitAccess(ctx)
	}
	w, err := c.openWatch(ctx)
	if err != nil {
		return Plain(err)
	}
	key, end := keysUnder(c.cfg.WatchPrefix)
	start, err := w.create(key, end, 0)
	if err != nil {
		return Plain(err)
	}
	sink.Begin(start, feed.Scope{Watching: true, Gapless: c.cfg.WatchPrefix == ""})
	for {
		resp, err := w.next()
		if errors.As(err, new(compactedError)) {
			return &feed.Break{Reason: tier.BreakCompacted, State: tier.StateBehind, Cause: cause.WatchCompacted}
		} else if err != nil {
			return Plain(err)
		}
		if len(resp.Events) > 0 {
			sink.Deliver(revisions(resp.Events, "")...)
		}
	}
}

// awaitAccess holds a session that has no watch, until a watch is allowed.
func (c *Conn) awaitAccess(ctx context.Context) error {
	for async.Pause(ctx, retryAccess) {
		if c.Access != WatchNothing && c.Access != AsLearner {
			continue
		}
		try, cancel := context.WithCancel(ctx)
		now, err := c.tryWatches(try)
		cancel()
		if err == nil && now != c.Access {
			return &feed.Break{Reason: tier.BreakChanged, State: tier.StateBehind, Cause: cause.RightsChanged}
		}
	}
	return ctx.Err()
}

// revisions groups the events under a prefix by revision. etcd never splits one between responses.
func revisions(events []*mvccpb.Event, prefix string) []feed.Revision {
	var all []feed.Revision
	for len(events) > 0 {
		version, n := events[0].Kv.GetModRevision(), 1
		for n < len(events) && events[n].Kv.GetModRevision() == version {
			n++
		}
		changes := make([]feed.Change, 0, n)
		for _, event := range events[:n] {
			change := feed.Change{Key: string(event.Kv.GetKey()), Type: tier.Deleted}
			if event.Type != mvccpb.DELETE {
				change.Type, change.Digest = TypeOf(event.Kv), DigestOf(event.Kv)
			}
			if strings.HasPrefix(change.Key, prefix) {
				changes = append(changes, change)
			}
		}
		all, events = append(all, feed.NewRevision(versioner.Version(version), changes)), events[n:]
	}
	return all
}

// TypeOf tells a key that was created from one that was written again.
func TypeOf(kv *mvccpb.KeyValue) tier.EventType {
	if kv.GetVersion() == 1 {
		return tier.Added
	}
	return tier.Modified
}

// DigestOf is the same whether the key came in an event or from a read.
func DigestOf(kv *mvccpb.KeyValue) uint64 {
	value := xxhash.Sum64(kv.GetValue())
	return feed.Digest(value, uint64(kv.GetVersion()), uint64(kv.GetCreateRevision()), uint64(kv.GetModRevision()))
}
