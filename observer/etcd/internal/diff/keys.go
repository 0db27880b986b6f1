package diff

import (
	"context"
	"errors"
	"math"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/membership"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/compare"
	"github.com/rvobserver/rvobserver/versioner"
)

// listTries is how many pages may fail before a listing does.
const listTries = 3

// Listing reads keys and their revisions from one voter, and goes on with another if that fails.
type Listing struct {
	Options tier.DiffOptions
	// Current returns a voter that has answered a linearizable read since the call, so that local reads will do.
	Current func(context.Context) (*membership.Session, error)
	// Slots bounds the pages in flight.
	Slots *semaphore.Weighted
}

// Run gives each key under a prefix once, in order. broken is closed when the session with the first voter ends.
func (l Listing) Run(
	ctx context.Context, prefix string, each func(string, versioner.Version),
) (broken <-chan struct{}, _ error) {
	cur, pace := newCursor(prefix, true, l.Options.Gentle), compare.NewPace(l.Options)
	for try := 1; ; try++ {
		patient, cancel := context.WithTimeout(ctx, compare.Patience(l.Options))
		voter, err := l.Current(patient)
		cancel()
		if err != nil {
			return broken, err
		}
		if try == 1 {
			broken = voter.Context().Done()
		}
		for err == nil && !cur.done {
			err = l.next(ctx, voter.Source.Conn, cur, pace, each)
		}
		if err == nil || isDenied(err) || try == listTries || !async.Pause(ctx, retryPause) {
			return broken, wire.Plain(err)
		}
	}
}

func (l Listing) next(
	ctx context.Context, voter *wire.Conn, cur *cursor, pace *compare.Pace, each func(string, versioner.Version),
) error {
	pace.Wait(ctx)
	if err := l.Slots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer l.Slots.Release(1)
	ctx, cancel := context.WithTimeout(ctx, compare.Patience(l.Options))
	defer cancel()
	span, start := cur.span(cur.mostKeys(voter, math.MaxInt64)), time.Now().Add(voter.RoundTrip())
	page, err := voter.LocalPage(ctx, span, 0)
	pace.Spent(start, page.Bytes)
	if errors.Is(err, wire.ErrPageTooLarge) {
		cur.shrink(span)
		return nil
	} else if err != nil {
		return err
	}
	for _, e := range page.Entries {
		each(e.Key, e.Version)
	}
	cur.advance(span, page)
	return nil
}
