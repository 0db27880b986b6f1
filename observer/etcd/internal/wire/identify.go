package wire

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/versioner"
)

// A Preview is given the member list of a server that may yet turn out to be a proxy. It is no evidence.
type Preview func(from Identity, list []*pb.Member)

// opening holds the answers that Dial has asked for ahead of a session, which would each cost it a round trip.
type opening struct {
	list    []*pb.Member
	listErr error
	// position is that of a heartbeat, answered at heard. The session's first heartbeat takes it.
	position versioner.Version
	heard    time.Time
	// began is when a linearizable read was sent, or zero. Its result is set once answered is closed.
	began    time.Time
	answered chan struct{}
	read     Current
	readErr  error
}

// identify learns who answers and what we may do there, in two round trips after the login.
func (c *Conn) identify(ctx context.Context, preview Preview) error {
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
	asking.Go(func() { c.opening.list, c.opening.listErr = c.Members(ctx, false) })
	if err := c.learnIdentity(ctx); err != nil {
		return err
	}
	asking.Wait()
	if c.token.Load() != token {
		c.Access, err = c.tryWatches(ctx) // old releases refuse a stale token as if permission were lacking
	}
	if err != nil || c.Access == AsLearner {
		return cmp.Or(err, context.Cause(c.transport.life))
	}
	preview(c.Identity, c.opening.list)

	if !c.Blind {
		c.startOpeningRead()
	}
	if c.cfg.Direct {
		// With a watch, the first heartbeat must follow its start.
		asking.Go(func() {
			if position, err := c.heartbeat(ctx); err == nil {
				c.opening.position, c.opening.heard = position, time.Now()
			}
		})
	}
	if err := c.refuseProxy(ctx); err != nil {
		return err
	}
	asking.Wait()
	return context.Cause(c.transport.life) // set if any of the answers was somebody else's
}

func (c *Conn) learnIdentity(ctx context.Context) error {
	header, err := c.localHeader(ctx)
	if IsForbidden(err) {
		c.Blind = true
		header, err = c.localHeader(ctx)
	}
	if err != nil {
		return err
	}
	if header.GetClusterId() == 0 || header.GetMemberId() == 0 {
		return Denied(cause.Kine("reports ids of 0"))
	}
	c.Identity, c.ID = Identity{header.GetClusterId(), header.GetMemberId()}, Hex(header.GetMemberId())
	return nil
}

// startOpeningRead does not wait, since the read hangs on a member without a leader.
func (c *Conn) startOpeningRead() {
	o := &c.opening
	o.began, o.answered = time.Now(), make(chan struct{})
	c.running.Go(func() {
		defer close(o.answered)
		o.read, o.readErr = c.ReadCurrent(c.transport.life, "")
	})
}

// OpeningList returns the member list that Dial has read, which may be stale.
func (c *Conn) OpeningList() ([]*pb.Member, error) { return c.opening.list, c.opening.listErr }

// OpeningRead returns the linearizable read that Dial has sent, if that began after since and succeeds.
func (c *Conn) OpeningRead(ctx context.Context, since time.Time) (Current, bool) {
	o := &c.opening
	if !o.began.After(since) {
		return Current{}, false
	}
	select {
	case <-o.answered:
		return o.read, o.readErr == nil
	case <-ctx.Done():
		return Current{}, false
	}
}

// release is what a member's version of etcd can be trusted with. The zero value is the least.
type release struct {
	// linearizableLists is false for 3.4, which ignores that flag of MemberList.
	linearizableLists bool
	// readOnlyTxns is false before 3.4.23 and 3.5.7, where a transaction that only reads
	// can crash the member if it is cancelled, or raise the alarm NOSPACE.
	readOnlyTxns bool
}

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
	return release{linearizableLists: from(3, 5, 0), readOnlyTxns: from(3, 5, 7) || from(3, 4, 23) && !from(3, 5, 0)}
}
