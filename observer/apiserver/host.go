package apiserver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/observer/feed"
)

const (
	// readsAtOnce bounds the reads of single objects on one connection.
	readsAtOnce = 8
	// hedgeAfter is how long one host is given before the next is asked too.
	hedgeAfter = 250 * time.Millisecond
	retryEvery = 100 * time.Millisecond
)

var errStopped = errors.New("the tier has stopped")

// host is a server that is asked about the cluster, and not about itself. Nothing
// that it says is evidence, so its connection is replaced whenever it fails.
type host struct {
	tier *Tier
	address
	reads slots
	// lookAgain has room for one signal: somebody wants a fresh catalog.
	lookAgain chan struct{}

	// dialling guards the fields below.
	dialling slots
	conn     *conn
	closed   bool
}

func (t *Tier) newHost(at address) *host {
	return &host{tier: t, address: at, reads: make(slots, readsAtOnce), lookAgain: make(chan struct{}, 1), dialling: make(slots, 1)}
}

func (h *host) name() string { return h.url.Host }

// connect returns the host's connection, which is a new one if it was the broken one.
func (h *host) connect(ctx context.Context, broken *conn) (c *conn, err error) {
	if err := h.dialling.take(ctx); err != nil {
		return nil, err
	}
	defer h.dialling.free()
	if h.closed {
		return nil, errStopped
	}
	if h.conn != nil && (h.conn == broken || h.conn.wire.Err() != nil) {
		h.conn.close()
		h.conn = nil
	}
	if h.conn == nil {
		h.conn, err = dial(ctx, h.tier.cfg.REST, h.address)
	}
	return h.conn, err
}

func (h *host) close() {
	h.dialling <- struct{}{}
	defer h.dialling.free()
	if h.closed = true; h.conn != nil {
		h.conn.close()
	}
}

// use makes a call, and once more on a new connection if the old one failed.
func use[T any](ctx context.Context, h *host, call func(context.Context, *conn) (T, error)) (value T, err error) {
	if err := h.reads.take(ctx); err != nil {
		return value, err
	}
	defer h.reads.free()
	var c *conn
	for range 2 {
		if c, err = h.connect(ctx, c); err != nil {
			break
		}
		value, err = call(ctx, c)
		if refused(err) && !c.proven.Load() {
			c.close() // The next connection reads the credentials again.
		}
		if _, broken := errors.AsType[*wireError](err); ctx.Err() != nil || !broken {
			break
		}
	}
	return value, err
}

type outcome[T any] struct {
	from  *host
	value T
	err   error
}

// hosts lists whom to ask about the cluster, the last to have answered first.
func (t *Tier) hosts() []*host {
	t.mu.Lock()
	defer t.mu.Unlock()
	var hosts []*host
	if t.seed != nil {
		hosts = append(hosts, t.seed)
	}
	for _, r := range t.replicas {
		hosts = append(hosts, r.host)
	}
	if i := slices.Index(hosts, t.favourite.Load()); i > 0 {
		hosts[0], hosts[i] = hosts[i], hosts[0]
	}
	return hosts
}

// anyHost returns the first success, so that no dead or stuck replica holds the call up.
func anyHost[T any](ctx context.Context, t *Tier, call func(context.Context, *conn) (T, error)) (none T, _ error) {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	hosts := t.hosts()
	outcomes := make(chan outcome[T], len(hosts))
	var failed failures
	for asked := 0; len(failed) < len(hosts); {
		var hedge <-chan time.Time
		if asked < len(hosts) {
			h := hosts[asked]
			asked, hedge = asked+1, time.After(hedgeAfter)
			running.Go(func() {
				value, err := use(ctx, h, call)
				outcomes <- outcome[T]{h, value, err}
			})
		}
		select {
		case <-hedge:
		case o := <-outcomes:
			if o.err == nil {
				t.favourite.Store(o.from)
				return o.value, nil
			}
			failed = append(failed, failure{o.from, o.err})
		}
	}
	return none, failed
}

// persist is anyHost until it succeeds, a host denies it, or ctx ends.
func persist[T any](ctx context.Context, t *Tier, call func(context.Context, *conn) (T, error)) (T, error) {
	for {
		value, err := anyHost(ctx, t, call)
		if err == nil || isDenied(err) || !feed.Pause(ctx, retryEvery) {
			return value, err
		}
	}
}

type failure struct {
	from *host
	err  error
}

// failures says why each host gave no answer.
type failures []failure

func (f failures) Error() string {
	stories := make([]string, len(f))
	for i, one := range f {
		stories[i] = fmt.Sprintf("%s: %s", one.from.name(), explain(one.err).Message)
	}
	slices.Sort(stories)
	return strings.Join(stories, "; ")
}

// Unwrap gives the failure that says most: an answer rather than silence.
func (f failures) Unwrap() error {
	return f[max(slices.IndexFunc(f, func(one failure) bool { return statusOf(one.err).code != 0 }), 0)].err
}
