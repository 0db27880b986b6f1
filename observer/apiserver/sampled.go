package apiserver

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/effect"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/sample"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
)

type (
	sampleRequest = sample.Request[*wire.Conn]
	sampleTicket  = sample.Ticket[*wire.Conn]
)

// route is an address whose replicas cannot be counted. Its member finds its answer as any other does, on
// connections that are tied to no replica. A yes then waits for a sample to show that they have all got as far.
type route struct {
	sample.Route[*wire.Conn]
	tier *Tier
	host *replicas.Host
}

// routes holds those that have been asked. Their addresses are of the settings, so they are few.
type routes struct {
	mu    sync.Mutex
	byURL map[string]*route
}

func (t *Tier) routeTo(at wire.Address) *route {
	t.routes.mu.Lock()
	defer t.routes.mu.Unlock()
	r := t.routes.byURL[at.URL.String()]
	if r == nil {
		r = &route{tier: t, host: t.replicas.NewUntied(at, nil)}
		r.Dial, r.Group = func(ctx context.Context) (*wire.Conn, error) { return t.replicas.Dial(ctx, at) }, &t.group
		t.routes.byURL[at.URL.String()] = r
	}
	return r
}

// sampleServes reports whether a sample can answer a question. It cannot compare whole caches, nor say who is left.
func sampleServes(q tier.Question) bool {
	return !q.Strict && !q.Hash && (!q.Latest || q.Name+q.Deleted.Name != "")
}

// entry is a question's part in one round.
type entry struct {
	tries *sampleTicket
	// starts is empty unless the routes must show whom they reach. They need reach everybody only together.
	starts []*sampleTicket
}

func (r *route) enter(ctx context.Context, request sampleRequest) *entry {
	e, view := &entry{tries: r.Join(ctx, request)}, r.tier.replicas.View()
	if alive, own := aliveAndOwn(view); alive > max(len(own), 1) {
		for _, at := range view.Routes {
			e.starts = append(e.starts, r.tier.routeTo(at).Join(ctx, sampleRequest{Group: "starts", Try: readStart}))
		}
	}
	return e
}

func readStart(ctx context.Context, conn *wire.Conn) (a sample.Answer) {
	a.Started, a.Err = conn.StartOfAny(ctx)
	return a
}

// await returns once the request has passed on every connection, and until then reports what is in the way.
// first, unless it is nil, is an entry of that request. judge sees only the rounds in which no try has failed.
func (r *route) await(
	ctx context.Context, request sampleRequest, first *entry,
	judge func([]sample.Answer) error, report func(tier.Evidence),
) error {
	return sample.Insist(ctx, func() (bool, error) {
		e := first
		if first = nil; e == nil {
			e = r.enter(ctx, request)
		}
		answers, err := e.tries.Answers(ctx)
		if err != nil {
			return false, err
		}
		if err = firstFailure(answers); err == nil {
			err = judge(answers)
		}
		if err == nil && e.starts != nil {
			err = r.missedAny(ctx, e.starts)
		}
		if err == nil {
			return true, nil
		}
		failure := wire.Explain(err)
		if failure.State == tier.StateDiverged {
			return false, err
		}
		report(failure.Evidence())
		return false, ctx.Err()
	})
}

// firstFailure is never final: a replica that refuses what another allows may be stale in the roles.
func firstFailure(answers []sample.Answer) error {
	failed := slices.DeleteFunc(slices.Clone(answers), func(a sample.Answer) bool { return a.Err == nil })
	if len(failed) == 0 {
		return nil
	}
	why := cmp.Or(wire.Explain(failed[0].Err).Cause, cause.Silent)
	return wire.Behind(cause.OnSome(why, len(failed), len(answers)))
}

// missedAny fails if more replicas are alive than a round has reached, or are asked at their own addresses.
func (r *route) missedAny(ctx context.Context, starts []*sampleTicket) error {
	var answers []sample.Answer
	for _, ticket := range starts {
		more, err := ticket.Answers(ctx)
		if err = cmp.Or(err, firstFailure(more)); err != nil {
			return err
		}
		answers = append(answers, more...)
	}
	alive, reached := aliveAndOwn(r.tier.replicas.View())
	for _, a := range answers {
		if a.Started == 0 {
			return nil // They cannot be told apart.
		} else if !slices.Contains(reached, a.Started) {
			reached = append(reached, a.Started)
		}
	}
	if len(reached) < alive {
		return &feed.Break{State: tier.StateUnreachable, Cause: cause.SampleMissed(len(reached), alive)}
	}
	return nil
}

// aliveAndOwn returns how many replicas show life, by a Lease or by an answer, and the starts of those
// that have an address of their own.
func aliveAndOwn(view *replicas.View) (alive int, own []int64) {
	answering := map[int64]bool{}
	for _, r := range view.Replicas {
		if r.OwnAddress {
			own = append(own, r.Process.Started)
		}
		if r.Fault == nil && r.Process.Started != 0 {
			answering[r.Process.Started] = true
		}
	}
	return max(view.Alive, len(answering)), own
}

// awaitEffect returns once a first try on every connection shows an effect.
func (r *route) awaitEffect(ctx context.Context, c tier.Claim, shows effect.Wait, report func(tier.Evidence)) error {
	try := func(ctx context.Context, conn *wire.Conn) sample.Answer {
		e, err := shows(ctx, effect.Once(conn), c)
		if err == nil && e.State != tier.StateObserved {
			err = wire.Behind(e.Cause)
		}
		return sample.Answer{Err: err}
	}
	report(tier.Evidence{State: tier.StateBehind, Cause: cause.Sampling})
	return r.await(ctx, sampleRequest{Try: try}, nil, func([]sample.Answer) error { return nil }, report)
}
