package tier

import (
	"context"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/versioner"
)

// DiffOptions say what to compare, and how fast. The zero value compares all that is configured, at full speed.
type DiffOptions struct {
	// Tier limits the comparison to one tier.
	Tier Name
	// Prefix narrows it to the etcd keys under it. No cache is compared then, unless Resources or Namespace is set too.
	Prefix string
	// Resources, spelled as for kubectl, and Namespace narrow it to those objects, in etcd and in the caches.
	// Without Resources, the caches are those of the tier's own resources or, if it is Direct and has none, all.
	Resources []string
	Namespace string

	// Timeout bounds the whole comparison or, with OpenEnded, only the time in which it gets no further.
	Timeout   time.Duration
	OpenEnded bool
	Depth     Depth
	// AskedAt, if set, is when the question began that this is part of. What was read for it since is not read again.
	AskedAt time.Time
	// Among, if set, holds the only members to compare, which have just been shown to be current or are to be stopped.
	Among []Identity
	// Stopping holds those of them that are to be stopped. They are heard if they answer, but not waited for.
	Stopping []Identity
	// Rate bounds the bytes read from each member in a second, and Limit the Differences that are listed. Zero is no bound.
	Rate  int64
	Limit int
	// UntilWrong lets caches stay pending, if one that is not to be stopped is wrong and many objects are in dispute.
	UntilWrong bool
	// Gentle is for a comparison that nobody waits for. It reads little at a time, rests in between,
	// and asks etcd for no hash, which holds up writes.
	Gentle bool

	// Progress, if set, is told how far the comparison has got, after each page, hash or list. Calls may be concurrent and must not block.
	Progress func(DiffProgress)
}

// Depth is how much is read where equal hashes do not settle it.
type Depth int

// The depths. The last two are those of a question: they compare the members that answer without
// waiting for those that are down, and read only a bounded number of the objects on which all caches agree.
const (
	Everything Depth = iota // every value in etcd, and every object of each cache
	Values                  // every value in etcd
	Versions                // etcd's keys and revisions
)

// KeyLister shows what etcd holds of a resource, without a replica in between.
type KeyLister interface {
	// ListKeys gives each object of a resolved claim's resource and namespace as "namespace/name" or "name",
	// with its version. The pages are of different moments, but none is older than the call.
	// broken is closed when the connection ends over which the first was read.
	ListKeys(
		ctx context.Context, opts DiffOptions, c Claim, each func(path string, v versioner.Version),
	) (broken <-chan struct{}, err error)
}

// Includes reports whether a member is to be compared.
func (o DiffOptions) Includes(who Identity) bool {
	return o.Among == nil || slices.ContainsFunc(o.Among, who.SameAddress)
}

// Stops reports whether a member is to be stopped.
func (o DiffOptions) Stops(who Identity) bool {
	return slices.ContainsFunc(o.Stopping, who.SameAddress)
}

// DiffProgress counts keys on etcd, and resources on apiservers. Total is an estimate, and zero while there is none.
type DiffProgress struct {
	Tier        Name
	Done, Total int64
	// Objects moves between two steps of Done: with each read of an object from a replica,
	// and on etcd with the comparison that this one waits behind.
	Objects int64
}

// Comparison is what one tier has found.
type Comparison struct {
	Scopes      []DiffScope
	Differences []Difference
	// Narrowed says what was not compared. Warnings say what else was noticed.
	Narrowed, Warnings []*cause.Cause
	// Broken has a channel for each server that the result rests on. It is closed once that may have been restarted.
	Broken []<-chan struct{}
}

// DiffScope is the comparison of one etcd cluster, or of the replicas' caches of one resource.
type DiffScope struct {
	Tier Name `json:"tier"`
	// Resource names the cache, or the resources of an etcd other than the main one.
	Resource string `json:"resource,omitempty"`
	// Finished says that the comparison got to the end, with the members that could be read.
	Finished bool `json:"finished"`
	// Compared counts the keys or objects. It is zero with ByHash, when equal hashes made it needless to read them.
	Compared int64 `json:"compared"`
	ByHash   bool  `json:"byHash,omitempty"`
	// Differences counts those of presence or value. Renumbered counts the other keys that differ, in their
	// revisions alone, as do all that were written after a member lost a write.
	Differences int `json:"differences"`
	Renumbered  int `json:"renumbered,omitempty"`
	// Earliest is the lowest Difference.Version of them all, and EarliestKey the key that has it.
	Earliest    versioner.Version `json:"earliest,omitempty"`
	EarliestKey Key               `json:"earliestKey,omitempty"`
	// Members are equal, diverged, or in the state that kept them from being compared.
	Members []MemberReport `json:"members"`
}
