package diff

import (
	"cmp"
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/compare"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
)

const (
	retryPause = 100 * time.Millisecond
	// listTimeout is just over a replica's own for a request.
	listTimeout = 65 * time.Second
	// atOnce bounds the resources that are being compared, and the requests in flight on one replica.
	atOnce = 32
	// objectBytes is charged for the read of one object, whose size is not measured.
	objectBytes = 1 << 10
	// gentleReads is how many objects a gentle comparison reads from a replica in a second.
	// Such a read holds up no write, and the rest that a list earns would make them take hours.
	gentleReads = 100
)

// reader is one replica, for the whole comparison.
type reader struct {
	replicas.Replica
	stopping bool
	patience time.Duration
	// readPace is that of the short requests.
	listPace, readPace *compare.Pace
	slots              *semaphore.Weighted
	// down is why it has stopped answering, and lags says that a cache did not catch up.
	// They spare each further resource the wait.
	down atomic.Pointer[feed.Break]
	lags atomic.Bool
}

func parallelism(opts tier.DiffOptions) int {
	if opts.Gentle {
		return 1
	}
	return atOnce
}

func newReader(replica replicas.Replica, opts tier.DiffOptions) *reader {
	r := &reader{
		Replica: replica, stopping: opts.Stops(replica.Identity()), patience: compare.Patience(opts),
		listPace: compare.NewPace(opts), slots: semaphore.NewWeighted(int64(parallelism(opts))),
	}
	if r.readPace = r.listPace; opts.Gentle {
		const rate = gentleReads * objectBytes
		r.readPace = compare.NewPace(tier.DiffOptions{Rate: min(rate, cmp.Or(opts.Rate, rate))})
	}
	return r
}

// ask makes a short request.
func ask[T any](ctx context.Context, r *reader, call func(*wire.Conn, context.Context) (T, error)) (value T, _ error) {
	err := r.retry(ctx, r.readPace, r.patience, func(ctx context.Context, conn *wire.Conn) (_ int64, err error) {
		value, err = call(conn, ctx)
		return objectBytes, err
	})
	return value, err
}

// request returns the size of its reply.
type request func(context.Context, *wire.Conn) (int64, error)

// retry repeats a request until it gets an answer or the patience is spent.
func (r *reader) retry(ctx context.Context, pace *compare.Pace, timeout time.Duration, do request) error {
	if err := r.slots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer r.slots.Release(1)
	if down := r.down.Load(); down != nil {
		return down
	}
	pace.Wait(ctx)
	for giveUp := time.Now().Add(r.patience); ; {
		err := r.try(ctx, pace, timeout, do)
		if err == nil || ctx.Err() != nil || isAnswer(err) {
			return err
		}
		if why := wire.Explain(err); time.Now().After(giveUp) {
			if why.State == tier.StateUnreachable {
				r.down.Store(why)
			}
			return err
		}
		async.Pause(ctx, retryPause)
	}
}

func (r *reader) try(ctx context.Context, pace *compare.Pace, timeout time.Duration, do request) error {
	dialCtx, cancel := context.WithTimeout(ctx, r.patience)
	defer cancel()
	link, err := r.Verified(dialCtx)
	if err != nil {
		return err
	}
	if link.OtherCluster.Raised() {
		return &feed.Break{State: tier.StateDiverged, Cause: cause.NotOurs}
	}
	ctx, cancel = context.WithTimeout(ctx, timeout)
	defer cancel()
	start := time.Now()
	bytes, err := do(ctx, link.Conn)
	pace.Spent(start, bytes)
	return err
}

// isAnswer reports whether asking the same again would not help.
func isAnswer(err error) bool {
	status, state := wire.StatusOf(err), wire.Explain(err).State
	return status.TooLarge || status.Code == http.StatusGone || status.Code == http.StatusNotFound ||
		state == tier.StateDenied || state == tier.StateDiverged
}

// forEach calls do for the items, several at once, until one fails.
func forEach[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for _, item := range items {
		if groupCtx.Err() == nil {
			group.Go(func() error { return do(groupCtx, item) })
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}
