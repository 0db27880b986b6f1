package replicas

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

const (
	dialTimeout = 10 * time.Second
	// A connection that is lost within shortLife of its dial counts towards Host.halvings.
	shortLife = time.Minute
	// spareFor is how long a further connection is kept before any watch has used it.
	spareFor = 2 * time.Second
	// PollEvery spaces out all polls of one replica for the effect of a change.
	// With its heartbeats, that is under 20 requests a second.
	PollEvery = 80 * time.Millisecond
)

// Host is a replica, or the kubeconfig's server. It owns the connections to it.
type Host struct {
	wire.Address
	// Instance tells it from the other replicas behind the same balancer, and is empty if it is reached directly.
	Instance string
	Polls    *async.Pacer
	// EtcdAnswers holds while an audit of any of its caches does.
	EtcdAnswers tier.Expiry

	// supply has the host adopt one more connection.
	supply func(context.Context) error
	// lookups bounds the requests of Ask.
	lookups Slots
	// wanted has room for one signal: next has a caller. stopped is closed when run returns.
	wanted, stopped chan struct{}
	// untied answers in its stead about the cluster, once it has turned out to be no replica.
	untied atomic.Pointer[Host]
	untie  sync.Once

	mu    sync.Mutex
	links []*heldLink
	next  *dialAttempt
	// halvings counts the connections that were lost young although the host stayed up, as with
	// --goaway-chance. Each halves the watches on one connection, so that the next loss ends fewer.
	halvings int
	// process is whom the last connection led to. interrupted is closed and replaced when it may be gone.
	process     wire.Process
	interrupted chan struct{}
}

type heldLink struct {
	*Link
	since   time.Time
	watches int
}

// dialAttempt is shared by all who need a connection while it runs.
type dialAttempt struct {
	done chan struct{}
	err  error
}

func newHost(at wire.Address, direct bool) *Host {
	lookups := lookupsAtOnce
	if direct {
		lookups = directReadsAtOnce
	}
	return &Host{
		Address: at, Polls: async.NewPacer(PollEvery), lookups: make(Slots, lookups),
		wanted: make(chan struct{}, 1), stopped: make(chan struct{}), interrupted: make(chan struct{}),
	}
}

// Name is the host and port, unless other replicas share those.
func (h *Host) Name() string { return cmp.Or(h.Instance, h.URL.Host) }

// Voter is the id under which a yes on that connection counts.
func (h *Host) Voter(l *Link) string { return cmp.Or(h.Instance, l.ID) }

// run dials on demand, and closes the connections when ctx ends.
func (h *Host) run(ctx context.Context) {
	for {
		select {
		case <-h.wanted:
			h.dial(ctx)
		case <-ctx.Done():
			close(h.stopped)
			for _, l := range h.handOver() {
				l.Close()
			}
			return
		}
	}
}

func (h *Host) dial(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	err := h.supply(ctx)
	h.mu.Lock()
	defer h.mu.Unlock()
	if err != nil {
		h.halvings = 0
		if !wire.Explain(err).Transient {
			async.Broadcast(&h.interrupted)
		}
	}
	h.next.err = err
	close(h.next.done)
	h.next = nil
}

// adopt takes a connection over.
func (h *Host) adopt(l *Link) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if async.Closed(h.stopped) {
		l.Close()
		return
	}
	if l.Process.Differs(h.process) {
		async.Broadcast(&h.interrupted)
	}
	h.links, h.process = append(h.links, &heldLink{Link: l, since: time.Now()}), l.Process
}

// Interrupted returns a channel that is closed once the host cannot be reached, or is another process.
// The end of a connection shows neither, since a replica may do that on purpose.
func (h *Host) Interrupted() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.interrupted
}

// handOver gives up the connections, and leaves them open.
func (h *Host) handOver() (links []*Link) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, l := range h.links {
		links = append(links, l.Link)
	}
	h.links = nil
	return links
}

func (h *Host) connected() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.dropLost()
	return len(h.links) > 0
}

// dropLost forgets the connections that have ended, and closes the spare ones. The caller holds h.mu.
func (h *Host) dropLost() {
	kept := 0
	h.links = slices.DeleteFunc(h.links, func(l *heldLink) bool {
		switch lost := l.Life().Err() != nil; {
		case lost && time.Since(l.since) < shortLife:
			h.halvings++
		case lost:
			h.halvings = max(h.halvings-1, 0)
		case kept > 0 && l.watches == 0 && time.Since(l.since) > spareFor:
			l.Close()
		default:
			kept++
			return false
		}
		return true
	})
}

// Join returns a connection with room for one more watch, which must Leave it.
func (h *Host) Join(ctx context.Context) (*Link, error) { return h.connect(ctx, 1) }

// Verified returns a connection that is known to lead to this replica alone, for requests that end soon.
func (h *Host) Verified(ctx context.Context) (*Link, error) {
	l, err := h.connect(ctx, 0)
	if err != nil {
		return nil, err
	}
	return l, l.AwaitOneProcess(ctx)
}

// Leave gives up a watch's place.
func (h *Host) Leave(l *Link) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, held := range h.links {
		if held.Link == l {
			held.watches--
		}
	}
	h.dropLost()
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
				return l.Link, nil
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
