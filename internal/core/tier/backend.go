// Package tier is the contract between package observer and its two backends: the claim that goes down to
// each member, the evidence that comes back, and what else a backend must offer.
package tier

import (
	"context"
	"fmt"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/versioner"
)

// Name is the kind of server that a tier is made of.
type Name string

// The tiers.
const (
	Etcd      Name = "etcd"
	APIServer Name = "apiserver"
)

// Members returns what the tier's servers are called: "etcd members" or "replicas".
func (n Name) Members() string {
	if n == APIServer {
		return "replicas"
	}
	return string(n) + " members"
}

// Count words how many of the tier's servers do well, as "2 of 3 replicas (2 needed)".
func (n Name) Count(good, total, required int) string {
	count := fmt.Sprintf("%d of %d %s", good, total, n.Members())
	if required != total {
		count += fmt.Sprintf(" (%d needed)", required)
	}
	return count
}

// ServiceName is in the certificate of every replica, unlike its own address.
const ServiceName = "kubernetes.default.svc"

// Backend is a set of servers that should all hold the same writes. It is an EtcdBackend or an APIServerBackend.
type Backend interface {
	LockStore
	Name() Name
	// Run keeps the connections until ctx ends, and returns once they are closed. Call it once.
	Run(ctx context.Context)
	// Tried reports whether every member has been tried once, with or without success.
	Tried() bool
	// Feeds returns the state of every member, from memory.
	Feeds() []FeedStatus
	// Processes says which members run, and since when. It does not wait for any to connect.
	Processes(ctx context.Context) Processes

	// Resolve fills in Resolved, and puts Namespace into the form that the resource's scope needs.
	// Once ctx has ended it answers from memory.
	Resolve(ctx context.Context, c Claim) (Claim, error)
	// Members lists who must answer q. It works from memory and never blocks.
	// The members are used for this question alone, so they may share state about it.
	// An error that is not an *InvalidError makes the tier unavailable.
	Members(q Question) (Roster, error)

	// Current makes a consistent read of the object that a resolved claim names.
	// The version is zero if there is none; the uid is empty if the tier cannot tell.
	Current(ctx context.Context, c Claim) (version versioner.Version, uid string, err error)
	// WasStored reports whether there is a trace, later than the claim's version, of an object that is gone.
	WasStored(ctx context.Context, c Claim) bool
	// Canary makes one write under a key prefix or in a namespace. tidy removes it.
	Canary(ctx context.Context, where string) (claim Claim, tidy func(context.Context), err error)
}

// EtcdBackend is the etcd tier.
type EtcdBackend interface {
	Backend
	Store
	KeyLister
	// Compare compares what the members hold, within the resolved claims if there are any.
	Compare(ctx context.Context, opts DiffOptions, within []Claim) (Comparison, error)
	// UnderStoragePrefix reports whether kube-apiserver could have written a key.
	UnderStoragePrefix(key string) bool
	// KeysAt returns the keys that were written at a version, and whether those are all.
	KeysAt(ctx context.Context, v versioner.Version) (keys []string, all bool, err error)
}

// APIServerBackend is the apiserver tier.
type APIServerBackend interface {
	Backend
	StoreOpener
	// Resources returns what a claim's category or "*" stands for.
	Resources(ctx context.Context, c Claim) ([]Resource, error)
	// Expand returns the watched resources that a category or "*" stands for, and what it leaves out.
	// It returns none for any other spelling, or if ctx ends before the replicas have listed them.
	Expand(ctx context.Context, spelling string) (resources []string, narrowed []*cause.Cause)
	// WatchDefault has Feeds cover a resource that every cluster keeps writing, and returns the claim that it is current.
	WatchDefault() Claim
	// AwaitGone waits while the claim's object is being deleted. terminating says that it still was when ctx ended.
	AwaitGone(ctx context.Context, c Claim) (gone, terminating bool)
	// Wiring makes one try to read which etcd members the replicas use. It asks none that is to be stopped.
	Wiring(ctx context.Context, stopping []Identity) (Wiring, error)
	// CompareCaches compares the caches of the resolved claims, or else the configured ones, with each other and with etcd.
	// stored is nil without the etcd tier.
	CompareCaches(ctx context.Context, opts DiffOptions, within []Claim, stored KeyLister) (Comparison, error)
}

// Roster is a tier's membership at one moment.
type Roster struct {
	Members []Member
	// Changed is closed once the roster is out of date. The question then starts over on this tier.
	Changed <-chan struct{}

	// Unknown, if set, says why the membership is not known yet. Members
	// then only explains what is being tried, and nothing they say makes a yes.
	Unknown *cause.Cause
	// Discovered says that Members came from the cluster, so that a duplicate is no missing vote.
	Discovered bool
	// Secondary marks a cluster other than the tier's main one, to which no minimum of members applies.
	Secondary bool
	// Voters is the size of a consensus group, which may exceed the members listed.
	// A majority of it must stay up. It is zero where one member can serve alone.
	Voters int

	// Resources are what the members are asked about, where they have a cache for each.
	Resources []string
	// Narrowed says what a yes leaves out, in its verdict line. Warnings say what else was noticed.
	Narrowed, Warnings []*cause.Cause
}

// SampleSize is how many new connections miss one of five evenly used replicas once in 100,000 times.
const SampleSize = 52

// Identity tells members apart, for people and for the count.
type Identity struct {
	Name string `json:"name"`
	// ID is the same for every address of one member, and empty until known.
	ID       string `json:"id,omitempty"`
	Endpoint string `json:"endpoint,omitempty"`
	// Host is a replica's hostname, where its Lease tells that.
	Host string `json:"host,omitempty"`
	// Instance tells apart the members that share an Endpoint, as behind a load balancer. It is empty for any other.
	Instance string `json:"-"`
	// Voting is false for a member that is shown but not counted, such as a learner.
	Voting bool `json:"voting"`
	// Sampled says that it stands for all the replicas behind its address, and is asked on SampleSize new connections.
	Sampled bool `json:"sampled,omitempty"`
	// Aliases are further names and URLs that Question.Stopping may use.
	Aliases []string `json:"-"`
}

// SameAddress reports whether both are reached in the same way.
func (a Identity) SameAddress(b Identity) bool {
	return a.Endpoint == b.Endpoint && a.Instance == b.Instance
}

// SameNameAndAddress also tells apart the members that share an address, or have none.
func (a Identity) SameNameAndAddress(b Identity) bool { return a.Name == b.Name && a.SameAddress(b) }

// SameMember goes by the id on etcd, whose members may share a URL, and else by the address: replicas may share an id.
func (n Name) SameMember(a, b Identity) bool {
	if n == Etcd && a.ID != "" && b.ID != "" {
		return a.ID == b.ID
	}
	return a.SameAddress(b)
}

// Member is one server of a tier.
type Member interface {
	Describe() Identity
	// Recall returns what its watch has shown already, or false. It never blocks.
	// If that settles a question, nothing is started and no server is asked.
	Recall(c Claim) (Evidence, bool)
	// Observe reports evidence about the claim as it learns; each report replaces the last.
	// It may return once it has no more to say, and must return soon after ctx ends.
	Observe(ctx context.Context, c Claim, report func(Evidence))
}
