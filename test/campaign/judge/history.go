// Package judge rules on the history of a fault campaign. It knows the gate's promises and
// none of its code: what is true comes from acknowledged writes and from local reads.
package judge

import "time"

// A History is one run on one cluster. Its lists may be in any order.
type History struct {
	Seed        uint64
	Voters      []Voter
	Writes      []Write
	Questions   []Question
	Reads       []Read
	Faults      []Fault
	Restores    []Restore
	Compactions []Compaction
	// Outages are when the gate itself was down, and Stalls when the recorder got no CPU.
	Outages, Stalls []Span
	// OneDown is when one etcd member was out, and the others had a leader.
	OneDown []Span
}

// A Span is in the time since the run began.
type Span struct{ Start, End time.Duration }

func (s Span) overlaps(other Span) bool { return s.Start <= other.End && other.Start <= s.End }

func (s Span) within(other Span) bool { return other.Start <= s.Start && s.End <= other.End }

// Tier is a kind of server. In a Claim, the empty one is both.
type Tier string

// The tiers.
const (
	Etcd      Tier = "etcd"
	APIServer Tier = "apiserver"
)

// A Voter is a member or replica, for as long as it certainly had a vote.
type Voter struct {
	Span
	Tier Tier
	Name string
}

// A Write is one attempt to change one key. Attempts on a key do not overlap.
type Write struct {
	Span
	// Key is the key in etcd, also for an object.
	Key            string
	Object, Delete bool
	// Version is zero if no acknowledgement came: the write may have happened all the same.
	Version int64
	// Value is unique to the write, and zero where reads do not show it.
	Value uint64
	UID   string
}

// Expect is what a claim says happened at its version.
type Expect string

// The things that can be expected.
const (
	ExpectWrite   Expect = "write"
	ExpectDelete  Expect = "delete"
	ExpectAny     Expect = "any"
	ExpectReached Expect = "reached"
)

// Latest is the Version of a claim about everything written before the question.
const Latest = 0

// A Claim is what was put to the gate.
type Claim struct {
	Version int64
	Expect  Expect
	// Key may be empty. Object says that the claim names the resource of the objects.
	Key    string
	Object bool
	UID    string
	Tier   Tier
	// Majority is the quorum; otherwise that is all.
	Majority bool
	Timeout  time.Duration
}

// MajorityOfEtcd reports whether the claim can pass while an etcd member is down.
func (c Claim) MajorityOfEtcd() bool { return c.Majority && c.Tier == Etcd }

func (c Claim) asks(tier Tier) bool { return c.Tier == "" || c.Tier == tier }

// Verdict is the gate's answer. It is empty if none came.
type Verdict string

// The verdicts that the judge tells apart.
const (
	Observed Verdict = "observed"
	Mismatch Verdict = "mismatch"
	Expired  Verdict = "expired"
	Diverged Verdict = "diverged"
)

// A Question is a claim and its answer.
type Question struct {
	Span
	Claim
	Verdict Verdict
	// Counted names the voters that the gate gave as observed.
	Counted []string
	Message string
}

// A Read is what one server held by itself: a serializable read of etcd, or a list from a replica's cache.
type Read struct {
	Span
	Member string
	Tier   Tier
	// Position is zero if the read failed.
	Position int64
	// Items holds every key of the Writes that was present. A replica holds objects only.
	Items []Item
}

// An Item is a key as a read found it.
type Item struct {
	Key     string
	Version int64
	Value   uint64
}

// Effect is what a fault excuses.
type Effect string

// The effects.
const (
	Harmless Effect = "harmless" // nothing: the cluster is still healthy
	Disrupts Effect = "disrupts" // a timeout
	Corrupts Effect = "corrupts" // any no
)

// A Fault lasts until the servers, asked directly, are healthy again.
type Fault struct {
	Span
	Kind   string
	Effect Effect
}

// A Restore took etcd back to the version Kept. At is a moment when every member was down.
type Restore struct {
	At   time.Duration
	Kept int64
}

// A Compaction of the history up to Version began At.
type Compaction struct {
	At      time.Duration
	Version int64
}
