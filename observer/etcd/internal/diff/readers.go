package diff

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/membership"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/compare"
	"github.com/rvobserver/rvobserver/versioner"
)

const retryPause = 100 * time.Millisecond

// errNobodyLeft ends a comparison whose voters have all been left out.
var errNobodyLeft = errors.New("no voter can be read")

// reader is a member that is being compared.
type reader struct {
	*membership.Session
	// index is its place among the tally's members.
	index  int
	voting bool
	pace   *compare.Pace
	// at is the revision that it is paged at.
	at versioner.Version
}

// pages holds what each reader returned for one span.
type pages map[*reader]wire.Page

// connect gives a reader to each member that has a session in time, and leaves out the others.
func (c *comparison) connect(ctx context.Context, roster *membership.Roster) {
	ctx, cancel := context.WithTimeout(ctx, compare.Patience(c.Options))
	defer cancel()
	type outcome struct {
		session *membership.Session
		why     tier.Evidence
	}
	members := slices.DeleteFunc(slices.Clone(roster.Listed), func(m *membership.Member) bool {
		return m.AliasOf != "" || !c.Options.Includes(m.Identity)
	})
	if len(members) == 0 {
		return
	}
	for i, o := range async.Map(members, func(m *membership.Member) (o outcome) {
		o.session, o.why = m.AwaitSession(ctx)
		return o
	}) {
		index := c.tally.Enter(members[i].Identity)
		if o.session == nil {
			c.tally.LeaveOut(index, o.why)
		} else if twin := slices.IndexFunc(c.readers, func(r *reader) bool { return r.Source.ID == o.session.Source.ID }); twin >= 0 {
			c.tally.Mark(index, tier.StateDuplicate, cause.SameMemberAs(c.tally.Members[c.readers[twin].index].Endpoint))
		} else {
			voting := members[i].Voting && o.session.Source.Access != wire.AsLearner
			c.readers = append(c.readers, &reader{Session: o.session, index: index, voting: voting, pace: compare.NewPace(c.Options)})
		}
	}
}

func (c *comparison) voters() []*reader {
	return slices.DeleteFunc(slices.Clone(c.readers), func(r *reader) bool { return !r.voting })
}

// read has each of the readers make a read at once, and adds it to got. One that keeps failing is left out from then on.
func (c *comparison) read(ctx context.Context, readers []*reader, got pages, read func(context.Context, *reader) (wire.Page, error)) error {
	if len(readers) == 0 {
		return nil
	}
	type outcome struct {
		page wire.Page
		err  error
	}
	outcomes := async.Map(readers, func(r *reader) (o outcome) {
		o.page, o.err = c.persist(ctx, r, read)
		return o
	})
	var again error
	for i, r := range readers {
		switch err := outcomes[i].err; {
		case ctx.Err() != nil:
			return ctx.Err()
		case err == nil:
			got[r] = outcomes[i].page
		case asksForAnother(err):
			again = err
		default:
			c.tally.LeaveOut(r.index, wire.EvidenceOf(err))
			c.readers = slices.DeleteFunc(slices.Clone(c.readers), func(other *reader) bool { return other == r })
		}
	}
	if len(c.voters()) == 0 {
		return errNobodyLeft
	}
	return again
}

// asksForAnother reports whether the request is at fault, and not the member.
func asksForAnother(err error) bool {
	return errors.Is(err, cause.Compacted) || errors.Is(err, wire.ErrPageTooLarge)
}

func (c *comparison) persist(ctx context.Context, r *reader, read func(context.Context, *reader) (wire.Page, error)) (wire.Page, error) {
	r.pace.Wait(ctx)
	patient, cancel := context.WithTimeout(ctx, compare.Patience(c.Options))
	defer cancel()
	for why := error(cause.ReadUnanswered); ; {
		// The way there and back costs the member nothing, so it earns no rest.
		start := time.Now().Add(r.Source.RoundTrip())
		page, err := read(patient, r)
		r.pace.Spent(start, page.Bytes)
		if err == nil || asksForAnother(err) || wire.EvidenceOf(err).State == tier.StateDenied {
			return page, err
		}
		if deadline, _ := patient.Deadline(); time.Now().Before(deadline) {
			why = err
		}
		if !async.Pause(patient, retryPause) {
			return page, why
		}
	}
}

// present reads a span as it stands now. A learner makes no linearizable read, so it follows the voters.
func (c *comparison) present(ctx context.Context, s wire.Span) (pages, error) {
	got := pages{}
	if err := c.read(ctx, c.voters(), got, func(ctx context.Context, r *reader) (wire.Page, error) { return r.Source.CurrentPage(ctx, s) }); err != nil {
		return nil, err
	}
	highest := got.highest()
	learners := slices.DeleteFunc(slices.Clone(c.readers), func(r *reader) bool { return r.voting })
	return got, c.read(ctx, learners, got, func(ctx context.Context, r *reader) (wire.Page, error) {
		page, err := r.Source.LocalPage(ctx, s, 0)
		if err == nil && page.Revision < highest {
			err = cause.LearnerShort(highest)
		}
		return page, err
	})
}

func (p pages) highest() (v versioner.Version) {
	for _, page := range p {
		v = max(v, page.Revision)
	}
	return v
}

// pinned reads a span as of each reader's revision, and picks a later one if a compaction has taken that.
func (c *comparison) pinned(ctx context.Context, s wire.Span) (pages, error) {
	for {
		got := pages{}
		err := c.read(ctx, c.readers, got, func(ctx context.Context, r *reader) (wire.Page, error) { return r.Source.LocalPage(ctx, s, r.at) })
		if !errors.Is(err, cause.Compacted) {
			return got, err
		}
		if err := c.pin(ctx, s.From); err != nil {
			return nil, err
		}
	}
}

// pin picks the revision to page at: the highest of a first round of linearizable reads of some key that we may read.
// A sound member has reached that in a second round. One that has not has lost writes, and is paged at its own.
func (c *comparison) pin(ctx context.Context, key string) error {
	one := wire.Span{From: key, Limit: 1}
	first, err := c.present(ctx, one)
	if err != nil {
		return err
	}
	c.target = first.highest()
	second := first
	if slices.ContainsFunc(c.readers, func(r *reader) bool { return first[r].Revision < c.target }) {
		if second, err = c.present(ctx, one); err != nil {
			return err
		}
	}
	for _, r := range c.readers {
		r.at = min(second[r].Revision, c.target)
		c.tally.Members[r.index].ResourceVersion = r.at
	}
	return nil
}
