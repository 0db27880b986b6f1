package observer

import (
	"cmp"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// DefaultTimeout applies to a Question whose Timeout is zero.
const DefaultTimeout = 5 * time.Second

// Question is a claim, and how strictly to hold the members to it.
type Question struct {
	Claim

	Quorum Quorums
	// Timeout covers everything, dialling and discovery included.
	Timeout time.Duration
	// OpenEnded gives a comparison more time for as long as it advances. A zero Timeout implies it.
	OpenEnded bool
	// Tier limits the question to one tier. Empty means every configured tier.
	Tier TierName
	// WaitAll hears every member out, instead of answering once the verdict is settled.
	WaitAll bool

	// Stopping names what is about to be stopped: hosts by name or address, or members by name, hex id, URL or host:port.
	// They are left out, every other voter must be current and ready, enough must remain, and no other host may hold the lock.
	// It needs Latest.
	Stopping []string
	// Lock is for this module's lock only.
	Lock LockStep
	// The members must also hold the same data, for Stopping and for Latest without a key or name.
	// SkipHash asks for their positions alone. Hash has any Latest compare, and implies WaitAll.
	Hash, SkipHash bool
	// A replica must also act on a write: serve just what a CRD or APIService says, and enforce an admission policy.
	// SkipServed asks only that it has the write. Served refuses a question in which the effect cannot be checked.
	Served, SkipServed bool

	// Progress, if set, gets the standing of the members whenever it changes.
	// Its reports are never OK. Calls may be concurrent and must not block.
	Progress func(Report)
}

// LockStep is what a question is asked for.
type LockStep int

// The steps.
const (
	Taking LockStep = iota + 1
	// Releasing holds the members to the rules of Stopping, which then names those that are excused, if any.
	Releasing
)

// Item is one thing that was written, as claims that must all hold.
// There is usually one; a transaction that writes and deletes has two.
type Item []Claim

func (q Question) withDefaults() Question {
	q.Expect = cmp.Or(q.Expect, ExpectWrite)
	if q.Latest && q.Expect == ExpectWrite && q.Key+q.Name != "" {
		q.Expect = ExpectPresent // or a mistyped name would be a yes
	}
	q.OpenEnded = q.OpenEnded || q.Timeout == 0
	q.Timeout = cmp.Or(q.Timeout, DefaultTimeout)
	q.WaitAll = q.WaitAll || q.Hash
	return q
}

// Validate says why the question cannot be asked of any cluster, or is nil.
func (q Question) Validate() error {
	if err := q.Claim.Validate(); err != nil {
		return err
	}
	switch {
	case q.Timeout < 0:
		return tier.Invalidf("timeout", "must be above zero, such as 5s")
	case q.Tier != "" && q.Tier != Etcd && q.Tier != APIServer:
		return tier.Invalidf("tier", "%.40q is not one of etcd or apiserver", q.Tier)
	case q.Quorum.Etcd < Majority || q.Quorum.APIServer < Majority:
		return tier.Invalidf("quorum", "want %s", quorumForms)
	case len(q.Stopping) > 0 && !q.Latest:
		return tier.Invalidf("stopping", "needs the version latest: one write does not show that the others are current")
	case q.Expect.IsDryRun() && (q.Hash || len(q.Stopping) > 0):
		return tier.Invalidf("expect", "a dry run cannot be combined with hash or stopping")
	case q.Served && q.SkipServed:
		return tier.Invalidf("served", "is both asked for and skipped")
	case q.Hash && q.SkipHash:
		return tier.Invalidf("hash", "is both asked for and skipped")
	case q.Hash && !q.Latest:
		return tier.Invalidf("hash", "needs the version latest")
	}
	return nil
}

// strict reports whether the members are held to the rules of stopping.
func (q *Question) strict() bool { return len(q.Stopping) > 0 || q.Lock == Releasing }

// asksToStop reports whether the question is if members may be stopped. A release names only those that it excuses.
func (q *Question) asksToStop() bool { return len(q.Stopping) > 0 && q.Lock != Releasing }

// aboutData reports whether a yes says that the members hold the same data, unless that is skipped.
func (q *Question) aboutData() bool {
	unnamed := q.Key+q.Name+q.Deleted.Name == ""
	return q.Latest && (q.Hash || unnamed || len(q.Stopping) > 0)
}

// dataLeftOut says so if the caller has skipped the comparison.
func (q *Question) dataLeftOut() []*cause.Cause {
	if q.SkipHash && q.aboutData() {
		return []*cause.Cause{cause.PositionsAlone}
	}
	return nil
}

func (q *Question) validateEffect() error {
	if q.Served && q.NamesNoDefinition() {
		return tier.Invalidf("served", "needs the name of the CRD or APIService")
	}
	return nil
}

// effectLeftOut says what a yes to the resolved question does not show.
func (q *Question) effectLeftOut(tiers []Tier) []*cause.Cause {
	switch later := q.Resolved.TakesEffectLater(); {
	case q.Expect.IsDryRun() || len(q.Stopping) > 0:
	case indexOf(tiers, APIServer) < 0 && (later || q.Declared != nil && q.Expect == ExpectPresent):
		return []*cause.Cause{cause.StoredOnly}
	case later && q.SkipServed:
		return []*cause.Cause{cause.EffectSkipped}
	case q.NamesNoDefinition():
		return []*cause.Cause{cause.NoDefinitionNamed}
	}
	return nil
}

func (q *Question) forTiers() tier.Question {
	return tier.Question{Claim: q.Claim, Stopping: q.Stopping, Strict: q.strict(), Hash: q.Hash, SkipServed: q.SkipServed}
}
