package replicas

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rvobserver/rvobserver/internal/cause"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/condition"
)

const (
	// lookupsAtOnce bounds the requests about the cluster that are in flight on one host.
	lookupsAtOnce = 8
	dialTimeout   = 10 * time.Second
	// streamsPerWatch is what one watched resource may have open for long: the watch, a heartbeat,
	// a blocked probe, two audits, a consistent read and a replay.
	streamsPerWatch = 7
	// A connection that is lost within shortLife of its dial counts towards Host.halvings.
	shortLife = time.Minute
)

// Link is a connection to a host. That to a replica is verified, and the watches of its resources share it.
type Link struct {
	*wire.Conn
	// ID is who answered, and is the same for every address of a replica.
	ID string
	// OtherCluster is raised while as many other replicas are of another cluster.
	OtherCluster condition.Flag
	// Reads and Replays have a slot for each stream that its watches share for reads of one object, and for further replays.
	Reads, Replays chan struct{}

	// cluster is empty if we may not know it.
	cluster string
	dialled time.Time
	// room is how many watches its streams allow. The host's mutex guards watches.
	room, watches int
}

// Host is one address: a replica, or the kubeconfig's server. It owns the connections to it.
type Host struct {
	wire.Address
	open    func(context.Context) (*Link, error)
	lookups *semaphore.Weighted
	// wanted has room for one signal: next has a caller. stopped is closed when run returns.
	wanted, stopped chan struct{}

	mu    sync.Mutex
	links []*Link
	next  *dialAttempt
	// halvings counts the connections that were lost young although the host stayed up, as with
	// --goaway-chance. Each halves the watches on one connection, so that the next loss ends fewer.
	halvings int
}

// dialAttempt is shared by all who need a connection while it runs.
type dialAttempt struct {
	done chan struct{}
	err  error
}

func newHost(at wire.Address) *Host {
	return &Host{Address: at, lookups: semaphore.NewWeighted(lookupsAtOnce), wanted: make(chan struct{}, 1), stopped: make(chan struct{})}
}

// Name is the host and port.
func (h *Host) Name() string { return h.URL.Host }

// run dials on demand, and closes the connections when ctx ends.
func (h *Host) run(ctx context.Context) {
	defer close(h.stopped)
	for {
		select {
		case <-h.wanted:
			h.dial(ctx)
		case <-ctx.Done():
			for _, l := range h.live() {
				l.Close()
			}
			return
		}
	}
}

func (h *Host) dial(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	l, err := h.open(ctx)
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil {
		l.dialled = time.Now()
		h.links = append(h.links, l)
	} else {
		h.halvings = 0
	}
	h.next.err = err
	close(h.next.done)
	h.next = nil
}

func (h *Host) live() []*Link {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.dropLost()
	return slices.Clone(h.links)
}

// dropLost forgets the connections that have ended. The caller holds h.mu.
func (h *Host) dropLost() {
	h.links = slices.DeleteFunc(h.links, func(l *Link) bool {
		lost := l.Life().Err() != nil
		if lost && time.Since(l.dialled) < shortLife {
			h.halvings++
		} else if lost {
			h.halvings = max(h.halvings-1, 0)
		}
		return lost
	})
}

// Join returns a connection with room for one more watch, which must Leave it.
func (h *Host) Join(ctx context.Context) (*Link, error) { return h.connect(ctx, 1) }

// Leave gives up a watch's place, and closes a further connection that no watch needs.
func (h *Host) Leave(l *Link) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.dropLost()
	l.watches--
	if i := slices.Index(h.links, l); i > 0 && l.watches == 0 {
		h.links = slices.Delete(h.links, i, i+1)
		l.Close()
	}
}

// connect returns the first connection that has room for that many more watches, and dials if none has.
func (h *Host) connect(ctx context.Context, watches int) (*Link, error) {
	for {
		h.mu.Lock()
		h.dropLost()
		for _, l := range h.links {
			if watches == 0 || l.watches < max(l.room>>h.halvings, 1) {
				l.watches += watches
				h.mu.Unlock()
				return l, nil
			}
		}
		if h.next == nil {
			h.next = &dialAttempt{done: make(chan struct{})}
			h.wanted <- struct{}{}
		}
		attempt := h.next
		h.mu.Unlock()

		select {
		case <-attempt.done:
			if attempt.err != nil {
				return nil, attempt.err
			}
		case <-h.stopped:
			return nil, cause.Unwatched
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Ask puts a question about the cluster to a host, and once more on a new connection if the old one failed.
func Ask[T any](ctx context.Context, h *Host, call func(*wire.Conn, context.Context) (T, error)) (value T, err error) {
	if err := h.lookups.Acquire(ctx, 1); err != nil {
		return value, err
	}
	defer h.lookups.Release(1)
	for range 2 {
		var l *Link
		if l, err = h.connect(ctx, 0); err != nil {
			break
		}
		value, err = call(l.Conn, ctx)
		if ctx.Err() != nil || !wire.IsBroken(err) {
			break
		}
	}
	return value, err
}
