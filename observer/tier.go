package observer

import (
	"context"

	"github.com/rvobserver/rvobserver/internal/cause"
	"github.com/rvobserver/rvobserver/versioner"
)

// TierName is the kind of server that a tier is made of.
type TierName string

// The tiers.
const (
	Etcd      TierName = "etcd"
	APIServer TierName = "apiserver"
)

// Members returns what the tier's servers are called: "etcd members" or "apiserver replicas".
func (t TierName) Members() string {
	if t == APIServer {
		return "apiserver replicas"
	}
	return string(t) + " members"
}

// Tier is a set of servers that should all hold the same writes. A program passes
// one to New; its methods, and the other interfaces here, are for backends only.
type Tier interface {
	Name() TierName
	// Members lists who must answer q. It works from memory and never blocks.
	// The members are used for this question alone, so they may share state about it.
	// An error that is not an *InvalidError makes the tier unavailable.
	Members(q Question) (Roster, error)
}

// Roster is a tier's membership at one moment. For backends only.
type Roster struct {
	Members []Member
	// Changed is closed once the roster is out of date. The question then starts over on this tier.
	Changed <-chan struct{}

	// Unknown, when not empty, says why the membership is not known yet. Members
	// then only explains what is being tried, and nothing they say makes a yes.
	Unknown string
	// Discovered says that Members came from the cluster, so that a duplicate is no missing vote.
	Discovered bool
	// Open says that members may exist which the list does not show.
	Open bool
	// Secondary marks a cluster other than the tier's main one. Config.MinMembers does not apply to it.
	Secondary bool
	// Voters is the size of a consensus group, which may exceed the members listed.
	// A majority of it must stay up. It is zero where one member can serve alone.
	Voters int

	// Resource is what the members are asked about, where they have a cache per resource.
	Resource string
	// Narrowed says what a yes leaves out, in its verdict line.
	Narrowed []*cause.Cause
	// Warnings say what else was noticed.
	Warnings []string
}

// Identity tells members apart, for people and for the count.
type Identity struct {
	Name string `json:"name"`
	// ID is the same for every address of one member, and empty until known.
	ID       string `json:"id,omitempty"`
	Endpoint string `json:"endpoint,omitempty"`
	// Instance tells apart the members that share an Endpoint, as behind a load balancer. It is empty for any other.
	Instance string `json:"-"`
	// Voting is false for a member that is shown but not counted, such as a learner.
	Voting bool `json:"voting"`
	// Aliases are further names and URLs that Question.Stopping may use.
	Aliases []string `json:"-"`
}

// Member is one server of a tier. For backends only.
type Member interface {
	Describe() Identity
	// Observe reports evidence about the claim as it learns; each report replaces the last.
	// It may return once it has no more to say, and must return soon after ctx ends.
	Observe(ctx context.Context, c Claim, report func(Evidence))
}

// Recaller is a Member that can sometimes answer from memory. When those
// answers settle a question, nothing is started and no server is asked. For backends only.
type Recaller interface {
	// Recall returns evidence that holds right now, or false. It never blocks.
	Recall(c Claim) (Evidence, bool)
}

// Waiter is a Member that can wait for a write without a goroutine, which keeps a waiting question small.
// For backends only.
type Waiter interface {
	// Wait returns the evidence so far, with its conditions. If the member is behind, it signals
	// wake once there is more to say, unless stop is called first; a repeated Wait adds no signal.
	// It reports false when the claim needs Observe. It never blocks, and nor does the signal.
	Wait(c Claim, wake chan<- struct{}) (e Evidence, stop func(), ok bool)
}

// Resolver is a Tier that knows what the names of resources mean. For backends only.
type Resolver interface {
	// Resolve fills in Resolved, and puts Namespace into the form that the resource's scope needs.
	// The first configured of the apiserver and etcd tiers resolves a claim for both.
	Resolve(ctx context.Context, c Claim) (Claim, error)
}

// Reader is a Tier that can read an object as it stands, for Claim.Printed. For backends only.
type Reader interface {
	// Current makes a consistent read of the object that a resolved claim names.
	// The version is zero if there is none; the uid is empty if the tier cannot tell.
	Current(ctx context.Context, c Claim) (version versioner.Version, uid string, err error)
}
