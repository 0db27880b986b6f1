// Package judge rules on the history of a fault campaign. It knows the gate's promises and
// none of its code: what is true comes from acknowledged writes and from local reads.
package judge

import "time"

// A History is one run on one cluster. Its lists may be in any order.
type History struct {
	Seed uint64
	// Resources are those that the gate asks replicas about when a claim names none.
	Resources []string
	// Sampled says that the gate's account may neither count the replicas nor tell them apart.
	Sampled     bool
	Voters      []Voter
	Writes      []Write
	Questions   []Question
	Reads       []Read
	Faults      []Fault
	Restores    []Restore
	Compactions []Compaction
	Defects     []Defect
	Losses      []Loss
	Looks       []Look
	Comparisons []Comparison
	// Outages are when the gate itself was down, and Stalls when the recorder got no CPU.
	Outages, Stalls []Span
	// OneDown is when one etcd member was out, and the others had a leader.
	OneDown []Absence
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

// A Voter is an etcd member for as long as it certainly had a vote, or one process of a replica for as long as it certainly served.
type Voter struct {
	Span
	Tier Tier
	Name string
	// Uses names the etcd member of a replica, and Ran is from before its process began until after it had ended.
	Uses string
	Ran  Span
}

// A Write is one attempt to change one key. Attempts on a key do not overlap.
type Write struct {
	Span
	// Key is the key in etcd, also for an object.
	Key string
	// Resource is empty for a plain key.
	Resource string
	Delete   bool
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

// Via is the way that a claim was put.
type Via string

// The ways.
const (
	HTTP Via = ""
	// Check asks the servers itself, and knows nothing of what happened before it started.
	Check       Via = "check"
	CheckServer Via = "check --server"
)

// DefaultTimeout is that of a question which sets none.
func (v Via) DefaultTimeout() time.Duration {
	if v == HTTP {
		return 5 * time.Second
	}
	return 30 * time.Second
}

// A Claim is what was put to the gate.
type Claim struct {
	Version int64
	Expect  Expect
	// Key, Resource and UID may be empty.
	Key, Resource, UID string
	// Printed says that the gate was given the object as its write returned it. That asks for the object as it stands now too.
	Printed bool
	// Stopping, with Latest, names a server that is to be stopped.
	Stopping string
	Tier     Tier
	Via      Via
	// Majority is the quorum; otherwise that is all.
	Majority bool
	Timeout  time.Duration
}

// PassesWithout reports whether the claim can pass while that etcd member is out.
func (c Claim) PassesWithout(member string) bool {
	if c.Tier != Etcd || c.Printed { // a printed object is read through a replica
		return false
	}
	return c.Stopping == member || c.Stopping == "" && c.Majority
}

// BareLatest reports whether the claim is about everything written so far, and not one key.
func (c Claim) BareLatest() bool { return c.Version == Latest && c.Key == "" }

// OfEverything reports whether it is put as a plain `check latest`, which takes in every resource of the cluster.
func (c Claim) OfEverything() bool { return c.Via == Check && c.BareLatest() && c.Resource == "" }

func (c Claim) asks(tier Tier) bool { return c.Tier == "" || c.Tier == tier }

// Verdict is the gate's answer. It is empty if none came.
type Verdict string

// The verdicts that the judge tells apart.
const (
	Observed Verdict = "observed"
	Mismatch Verdict = "mismatch"
	Expired  Verdict = "expired"
	Diverged Verdict = "diverged"
	// Equal is the yes of a Comparison.
	Equal Verdict = "equal"
)

// Admission is a limit that an answer names. It excuses nothing unless the history bears it out.
type Admission string

// The admissions.
const (
	// PutOff is that the service has not compared a member since it restarted for the second time in a minute.
	PutOff Admission = "put off"
	// TookTurns is that a sample asked about other objects on some of its connections.
	TookTurns Admission = "took turns"
)

// A Question is a claim and its answer.
type Question struct {
	Span
	Claim
	Verdict Verdict
	// Counted names the etcd members that the gate gave as observed. Its word on the replicas is not taken.
	Counted []string
	Message string
	// Admits is a limit that the answer itself named.
	Admits Admission
	// Stopped is set if a yes to Stopping was acted on: the server was down, and writes were tried, for that long.
	Stopped Span
}

// A Read is what one server held by itself: a serializable read of etcd, or a list from a replica's cache.
type Read struct {
	Span
	Member string
	Tier   Tier
	// Resource is that of the cache, and empty on etcd.
	Resource string
	// Position is zero if the read failed.
	Position int64
	// Items holds every key of the Writes that was present. A cache holds the objects of its resource only.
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

// An Absence is a time for which a member was out.
type Absence struct {
	Span
	Member string
}

// Flaw is why a server must not be counted.
type Flaw string

// The flaws.
const (
	Out      Flaw = "was stopped, paused or cut off"     // it cannot know what is latest
	SplitOff Flaw = "was a cluster of its own"           // what it takes for latest is not
	Doubted  Flaw = "had the alarm CORRUPT"              // the same
	Unready  Flaw = "was out of space, or shutting down" // no other server may be stopped
	Unserved Flaw = "did not serve the resource"         // it has no such cache
)

// A Defect is a flaw of one server, for as long as that was certain.
type Defect struct {
	Span
	Member string
	Flaw   Flaw
	// Resource is the one that is Unserved.
	Resource string
}

// A Loss is a write whose event one replica's cache missed. It lasts until the key is written again.
type Loss struct {
	Span
	Member, Key string
	Version     int64
}

// A Look is the service's status, read again and again until it showed what it should, or for as long as its Limit.
type Look struct {
	Span
	Limit time.Duration
	// Want and Got are the servers that have diverged, and the alarms, in order.
	Want, Got []string
}

// A Comparison is one run of rvobserver diff.
type Comparison struct {
	Span
	Verdict Verdict
	Message string
	// Blamed names the servers that it called diverged, and Keys the keys that it listed.
	Blamed, Keys []string
	// Damage stood throughout. It is the zero value if the comparison was not made to find any.
	Damage Damage
}

// Damage is what one server has wrong: a Key, or else whatever was written at the version that it Lost.
type Damage struct {
	Member, Key string
	Lost        int64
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
