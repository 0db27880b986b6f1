package diff

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/membership"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/compare"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	retryPause = 100 * time.Millisecond
	// Once a majority has answered, a member that is not awaited has grace and so many round trips more.
	grace, graceTrips = time.Second, 4
)

// errNobodyLeft ends a comparison whose voters have all been left out.
var errNobodyLeft = errors.New("no voter can be read")

// reader is a member that is being compared.
type reader struct {
	*membership.Session
	// index is its place among the tally's members.
	index int
	// awaited is false for a member that may be down, and that the caller can do without.
	voting, awaited bool
	pace            *compare.Pace
	// size waits for the size of its store.
	size func() int64
	// at is the revision that it is paged at.
	at versioner.Version
	// unlink keeps the end of its session from ending the attempt.
	unlink func() bool
}

// connect gives a reader to each member that has a session in time, and leaves out the others.
// A question does without learners: they have no say in its verdict, and give no hash.
func (c *comparison) connect(ctx context.Context, roster *membership.Roster) {
	var all []*reader
	var members []*membership.Member
	for _, m := range roster.Listed {
		if m.AliasOf == "" && c.Options.Includes(m.Identity) && (m.Voting || !c.forQuestion()) {
			current := c.Options.Among != nil && !c.Options.Stops(m.Identity)
			awaited := current || c.awaitAll || !c.forQuestion()
			all = append(all, &reader{index: c.tally.Enter(m.Identity), awaited: awaited, pace: compare.NewPace(c.Options)})
			members = append(members, m)
		}
	}
	whyNot := make([]tier.Evidence, len(all))
	c.ask(ctx, all, func(ctx context.Context, i int) (answered bool) {
		session := members[i].TrySession
		if all[i].awaited {
			session = members[i].AwaitSession
		}
		all[i].Session, whyNot[i] = session(ctx)
		return all[i].Session != nil
	})
	for i, r := range all {
		if r.Session == nil {
			c.tally.LeaveOut(r.index, whyNot[i])
		} else if twin := slices.IndexFunc(c.readers, func(o *reader) bool { return o.Source.ID == r.Source.ID }); twin >= 0 {
			c.tally.Mark(r.index, tier.StateDuplicate, cause.SameMemberAs(members[c.readers[twin].index].Endpoint))
		} else {
			r.voting = members[i].Voting && r.Source.Access != wire.AsLearner
			c.readers = append(c.readers, r)
		}
	}
}

func (c *comparison) voters() []*reader {
	return slices.DeleteFunc(slices.Clone(c.readers), func(r *reader) bool { return !r.voting })
}

// ask calls do for each of the readers at once, with a context that ends when we stop waiting for that one.
func (c *comparison) ask(ctx context.Context, readers []*reader, do func(ctx context.Context, i int) (answered bool)) {
	patient, cancel := context.WithTimeout(ctx, compare.Patience(c.Options))
	defer cancel()
	hurried, hurry := context.WithCancel(patient)
	defer hurry()
	graceOver := time.AfterFunc(compare.Patience(c.Options), hurry)
	defer graceOver.Stop()
	var answers atomic.Int64
	var asking sync.WaitGroup
	for i, r := range readers {
		ctx := hurried
		if r.awaited {
			ctx = patient
		}
		asking.Go(func() {
			if do(ctx, i) && int(answers.Add(1)) == len(readers)/2+1 {
				graceOver.Reset(grace + graceTrips*r.Source.RoundTrip())
			}
		})
	}
	asking.Wait()
	c.hurried = c.hurried || hurried.Err() != nil && patient.Err() == nil && int(answers.Load()) < len(readers)
}

// read has each of the readers make a read at once, and adds it to got. One that keeps failing is left out.
func (c *comparison) read(ctx context.Context, readers []*reader, got pages, read readFunc) error {
	rest(ctx, readers)
	results, errs := make([]wire.Page, len(readers)), make([]error, len(readers))
	c.ask(ctx, readers, func(ctx context.Context, i int) (answered bool) {
		results[i], errs[i] = readers[i].persist(ctx, read)
		return errs[i] == nil || asksForAnother(errs[i])
	})
	var again error
	for i, r := range readers {
		switch err := errs[i]; {
		case ctx.Err() != nil:
			return ctx.Err()
		case err == nil:
			got[r] = results[i]
		case asksForAnother(err):
			again = err
		default:
			r.unlink()
			c.tally.LeaveOut(r.index, wire.EvidenceOf(err))
			c.readers = slices.DeleteFunc(slices.Clone(c.readers), func(other *reader) bool { return other == r })
		}
	}
	if len(c.voters()) == 0 {
		return errNobodyLeft
	}
	return again
}

type readFunc func(context.Context, *reader) (wire.Page, error)

// rest returns once each reader's next request is due.
func rest(ctx context.Context, readers []*reader) {
	for _, r := range readers {
		r.pace.Wait(ctx)
	}
}

// asksForAnother reports whether the request is at fault, and not the member.
func asksForAnother(err error) bool {
	return errors.Is(err, cause.Compacted) || errors.Is(err, wire.ErrPageTooLarge)
}

func isDenied(err error) bool { return wire.EvidenceOf(err).State == tier.StateDenied }

// persist reads until it has an answer or ctx ends.
func (r *reader) persist(ctx context.Context, read readFunc) (wire.Page, error) {
	for why := error(cause.ReadUnanswered); ; {
		// The way there and back costs the member nothing, so it earns no rest.
		start := time.Now().Add(r.Source.RoundTrip())
		page, err := read(ctx, r)
		r.pace.Spent(start, page.Bytes)
		if err == nil || asksForAnother(err) || isDenied(err) {
			return page, err
		}
		// gRPC can notice our deadline before ctx does.
		if deadline, _ := ctx.Deadline(); ctx.Err() == nil && time.Now().Before(deadline) {
			why = err
		}
		if !async.Pause(ctx, retryPause) {
			return page, why
		}
	}
}
