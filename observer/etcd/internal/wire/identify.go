package wire

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/versioner"
)

// identify learns who answers and what we may do there, in two round trips after the login.
func (c *Conn) identify(ctx context.Context) error {
	if c.cfg.Username != "" {
		if err := c.login(ctx, nil); err != nil {
			return err
		}
	}
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	token := c.token.Load()
	var err error
	asking.Go(func() { c.Access, err = c.tryWatches(ctx) })
	asking.Go(func() { c.release = c.askRelease(ctx) })
	asking.Go(func() { c.FirstList, _ = c.Members(ctx, false) }) // the next listing reports a failure
	if err := c.learnIdentity(ctx); err != nil {
		return err
	}
	asking.Wait()
	if c.token.Load() != token {
		c.Access, err = c.tryWatches(ctx) // old releases refuse a stale token as if permission were lacking
	}
	if err == nil && c.Access != AsLearner {
		err = c.refuseProxy(ctx)
	}
	// The connection has ended if any of the answers was somebody else's.
	return cmp.Or(err, context.Cause(c.transport.life))
}

func (c *Conn) learnIdentity(ctx context.Context) error {
	header, err := c.heartbeat(ctx)
	if IsForbidden(err) {
		c.ProbeForbidden = true
		header, err = c.heartbeat(ctx)
	}
	if err != nil {
		return err
	}
	if header.GetClusterId() == 0 || header.GetMemberId() == 0 {
		return Denied(cause.Kine("reports ids of 0"))
	}
	c.Identity, c.ID = Identity{header.GetClusterId(), header.GetMemberId()}, Hex(header.GetMemberId())
	c.firstRevision = versioner.Version(header.GetRevision())
	return nil
}

// release is what a member's version of etcd can be trusted with. The zero value is the least.
type release struct {
	// linearizableLists is false for 3.4, which ignores that flag of MemberList.
	linearizableLists bool
	// readOnlyTxns is false before 3.4.23 and 3.5.7, where a transaction that only reads
	// can crash the member if it is cancelled, or raise the alarm NOSPACE.
	readOnlyTxns bool
	// keepsLearners is false where an update of a learner's peer URLs may list it as a voter, which raft does not heed.
	keepsLearners bool
	// keysFromIndex is false before 3.7, where a read of keys alone loads their values too.
	keysFromIndex bool
}

// LoadsValuesForKeys reports whether a page of keys alone may take as much of the member's memory as their values.
func (c *Conn) LoadsValuesForKeys() bool { return !c.release.keysFromIndex }

// MayHideLearner reports whether the member may be a learner though the list and its API say otherwise.
func (c *Conn) MayHideLearner() bool { return !c.release.keepsLearners && c.Access != AsLearner }

func (c *Conn) askRelease(ctx context.Context) release {
	status, err := c.status(ctx)
	if IsForbidden(err) {
		return release{readOnlyTxns: true} // only later releases keep Status for root
	}
	return releaseOf(status.GetVersion())
}

func releaseOf(version string) release {
	v := make([]int, 3)
	if _, err := fmt.Sscanf(version, "%d.%d.%d", &v[0], &v[1], &v[2]); err != nil {
		return release{}
	}
	from := func(first ...int) bool { return slices.Compare(v, first) >= 0 }
	return release{
		linearizableLists: from(3, 5, 0),
		readOnlyTxns:      from(3, 5, 7) || from(3, 4, 23) && !from(3, 5, 0),
		keepsLearners:     from(3, 6, 17) || from(3, 5, 36) && !from(3, 6, 0),
		keysFromIndex:     from(3, 7, 0),
	}
}
