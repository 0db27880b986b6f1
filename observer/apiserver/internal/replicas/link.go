package replicas

import (
	"context"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

const (
	// lookupsAtOnce bounds the requests about the cluster that are in flight on one host.
	lookupsAtOnce = 8
	// streamsPerWatch is what one watched resource may have open for long: the watch, a heartbeat,
	// a blocked probe, two audits, a consistent read and a replay.
	streamsPerWatch = 7
	// A program that asks once pays for each round trip, and has no other callers to keep streams for.
	// So its short reads may take nearly all, and wait for a free stream if need be.
	directReadsAtOnce, directStreamsPerWatch = 48, 5
)

// Link is a connection to a host. That to a replica is verified, and the watches of its resources share it.
type Link struct {
	*wire.Conn
	// ID is who answered, and is the same for every address of a replica.
	ID string
	// Untied says that the next answer on it may be another replica's.
	Untied bool
	// OtherCluster is raised while as many other replicas are of another cluster.
	OtherCluster tier.Flag
	// Reads and Replays are the streams that its watches share: for reads of one object, and for further replays.
	Reads, Replays Slots
	// Namespaces shares the reads of each namespace.
	Namespaces async.Shared[string, wire.Metadata]

	// via is the address that was dialled. The set's mutex guards that, and followed.
	via      *address
	followed bool
	// confirmed is closed once it has shown the same process several times.
	confirmed chan struct{}
	// room is how many watches its streams allow.
	room int
}

func newLink(conn *wire.Conn, via *address, streams int, direct bool) *Link {
	reads, replays := min(streams/5, 32), min(streams/7, 16)
	room := (streams - lookupsAtOnce - reads - replays) / streamsPerWatch
	if direct {
		reads, room = min(streams/2, directReadsAtOnce), streams/directStreamsPerWatch
	}
	return &Link{
		Conn: conn, via: via, room: room, confirmed: make(chan struct{}),
		Reads: make(Slots, max(reads, 1)), Replays: make(Slots, replays),
	}
}

// Do makes requests, one at a time, in one of the slots of Reads.
func (l *Link) Do(ctx context.Context, requests func(*wire.Conn) error) error {
	return l.Reads.do(ctx, func() error { return requests(l.Conn) })
}

// AwaitOneProcess returns once the connection is known not to be through a balancer of requests.
// Nothing said on it counts before.
func (l *Link) AwaitOneProcess(ctx context.Context) error {
	select {
	case <-l.confirmed:
		return nil
	case <-l.Life().Done():
		return context.Cause(l.Life())
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Slots bounds the requests in flight.
type Slots chan struct{}

// do runs requests in a slot. If they had to wait for it and then run out of time, the fault is ours,
// not the replica's.
func (s Slots) do(ctx context.Context, requests func() error) (err error) {
	queued := len(s) == cap(s)
	select {
	case s <- struct{}{}:
		err = requests()
		<-s
	case <-ctx.Done():
		err = ctx.Err()
	}
	if queued && err != nil && ctx.Err() != nil {
		return cause.StillQueued
	}
	return err
}
