package observer

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/hosts"
	"github.com/rvobserver/rvobserver/internal/core/lock"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

const (
	// lockLasts is how long a read of the lock counts for a yes.
	lockLasts = 2 * time.Second
	// rereadPause spaces out the reads of the lock and the wiring, but for the first after the members are asked.
	rereadPause = 500 * time.Millisecond
)

// stopping is what only a question about stopping keeps.
type stopping struct {
	lock   reading[lock.State]
	wiring reading[wiringRead]
	// asked is when the members were last asked, and probed says that those to be stopped have been asked since.
	asked  time.Time
	probed bool
}

type wiringRead struct {
	tier.Wiring
	err error
	// relisted is closed once the members are listed anew, even if that is before the read has ended.
	relisted <-chan struct{}
}

// outdated reports whether a replica may have other flags by now.
func (r wiringRead) outdated() bool {
	return async.Closed(r.relisted) || slices.ContainsFunc(r.Broken, async.Closed)
}

// reading is something that is read beside the members' proofs, one read at a time.
type reading[T any] struct {
	last    atomic.Pointer[timed[T]]
	running atomic.Bool
}

type timed[T any] struct {
	value T
	ended time.Time
}

// refresh starts a read unless one is under way. Its end leads to another count.
func (r *reading[T]) refresh(ctx context.Context, c *collector, read func(context.Context) T) {
	if ctx.Err() != nil || r.running.Swap(true) {
		return
	}
	asked := c.stopping.asked
	c.running.Go(func() {
		if last := r.last.Load(); last != nil && !last.ended.Before(asked) {
			async.Pause(ctx, rereadPause-time.Since(last.ended))
		}
		if value := read(ctx); ctx.Err() == nil {
			r.last.Store(&timed[T]{value, time.Now()})
		}
		r.running.Store(false)
		async.Signal(c.wake)
	})
}

// everybody returns the members of the tiers that know their membership, and whether all do.
func everybody(states []tierState) (all []hosts.Member, known bool) {
	known = true
	for _, b := range states {
		for i := range b.members {
			if b.roster.Unknown == nil {
				all = append(all, hosts.Member{Tier: b.tier, Identity: b.members[i].Identity})
			}
		}
		known = known && b.roster.Unknown == nil
	}
	return all, known
}

// markStopping leaves out the members that q names. It refuses a name that stands for none,
// which it can tell only once every tier knows its membership.
func markStopping(q *Question, states []tierState) error {
	all, known := everybody(states)
	for _, name := range q.Stopping {
		named := hosts.Named(all, name)
		if len(named) == 0 && known && q.Lock != Releasing {
			labels := make([]string, len(all))
			for i, m := range all {
				labels[i] = label(m.Identity)
			}
			const unknown = "%.80q is no server of this cluster, nor the host of one: give the name, hex id, URL or host of one of %s"
			return tier.Invalidf("stopping", unknown, name, strings.Join(labels, ", "))
		}
		for _, m := range named {
			b := stateOf(states, m.Tier)
			for i := range b.members {
				if n := &b.members[i]; n.SameNameAndAddress(m.Identity) {
					n.stops, n.Evidence = true, tier.Evidence{State: StateStopping}
				}
			}
		}
	}
	return nil
}

// stateOf returns an empty one for a tier that is not asked.
func stateOf(states []tierState, name TierName) *tierState {
	if i := slices.IndexFunc(states, func(b tierState) bool { return b.tier == name }); i >= 0 {
		return &states[i]
	}
	return new(tierState)
}

// inState returns the members that are in any of those states.
func (b *tierState) inState(states ...State) (members []Identity) {
	for i := range b.members {
		if n := &b.members[i]; slices.Contains(states, n.Evidence.State) {
			members = append(members, n.Identity)
		}
	}
	return members
}

// surveyStop prepares the states for a count, if the question is about stopping.
func (c *collector) surveyStop(ctx context.Context, states []tierState) (obstacles, error) {
	if !c.q.strict() {
		return obstacles{}, nil
	}
	wiring, wiringErr := c.followWiring(ctx, states)
	held, awaited, err := c.followLock(ctx, states)
	c.weighRepair(states, false, false) // so that the members which would be left are compared
	return obstacles{held: held, unread: cmp.Or(wiring, awaited)}, cmp.Or(wiringErr, err)
}

// followWiring accounts for what else goes down with the members that are to be stopped. awaited says that it cannot tell yet.
func (c *collector) followWiring(ctx context.Context, states []tierState) (awaited *cause.Cause, _ error) {
	etcd, replicas := stateOf(states, Etcd), stateOf(states, APIServer)
	etcdUnseen := c.etcd == nil && c.q.Tier == "" && c.q.Lock != Releasing
	if replicas.tier == "" || !etcdUnseen && len(etcd.inState(StateStopping)) == 0 {
		return nil, nil
	}
	read := cmp.Or(c.stopping.wiring.last.Load(), &timed[wiringRead]{value: wiringRead{err: cause.WiringUnread}}).value
	stopping := replicas.inState(StateStopping)
	unheard := func(who Identity) bool { return !slices.ContainsFunc(read.Heard, who.SameAddress) }
	incomplete := read.err != nil || !etcdUnseen && slices.ContainsFunc(replicas.inState(StateObserved), unheard)
	if incomplete || read.outdated() {
		awaited = cause.WiringUnread
		relisted := c.asking[0].Done() // For a stop, relist hangs up on every tier.
		c.stopping.wiring.refresh(ctx, c, func(ctx context.Context) wiringRead {
			ctx, cancel := context.WithTimeout(ctx, lock.TryTimeout)
			defer cancel()
			wiring, err := c.replicas.Wiring(ctx, stopping)
			return wiringRead{wiring, err, relisted}
		})
	}
	if etcdUnseen {
		return awaited, refuseEtcdHosts(&c.q, stopping, read.EtcdNodes)
	} else if read.err == nil {
		// An outdated read gives no yes. It still marks, or the fault of a replica that goes down too would be a no.
		markDependents(replicas, etcd, read.Wiring)
	}
	return awaited, nil
}

// refuseEtcdHosts is for a question that sees no etcd. A check may still ask about a replica alone,
// but a lock may not: it would not meet one that is kept in etcd.
func refuseEtcdHosts(q *Question, stopping []Identity, etcdNodes []string) error {
	for _, who := range stopping {
		isOn := func(host string) bool { return hosts.IsOn(who, host) }
		if slices.ContainsFunc(etcdNodes, isOn) && (q.Lock == Taking || slices.ContainsFunc(q.Stopping, isOn)) {
			return tier.Invalidf("stopping", "%s", cause.RunsEtcdToo(who.Name))
		}
	}
	return nil
}

// markDependents leaves out each replica whose etcd members are all to be stopped, but for those that are down already.
func markDependents(replicas, etcd *tierState, wiring tier.Wiring) {
	var members []Identity
	for i := range etcd.members {
		if n := &etcd.members[i]; n.Voting {
			members = append(members, n.Identity)
		}
	}
	in := func(states ...State) func(Identity) bool {
		return func(m Identity) bool {
			return slices.ContainsFunc(etcd.inState(states...), func(who Identity) bool { return Etcd.SameMember(who, m) })
		}
	}
	for i := range replicas.members {
		n := &replicas.members[i]
		used := hosts.Uses(n.Identity, wiring, members)
		stopped := slices.IndexFunc(used, in(StateStopping))
		left := slices.DeleteFunc(slices.Clone(used), in(StateStopping, StateUnreachable))
		if n.Evidence.State != StateStopping && stopped >= 0 && len(left) == 0 {
			n.own, n.Evidence = n.Evidence, tier.Evidence{State: StateStopping, Cause: cause.OnlyThrough(used[stopped].Name)}
		}
	}
}

// followLock says if another host holds the lock, or if that is not known.
func (c *collector) followLock(ctx context.Context, states []tierState) (held, awaited *cause.Cause, _ error) {
	if c.q.Lock == Releasing {
		return nil, nil, nil
	}
	last := c.stopping.lock.last.Load()
	all, known := everybody(states)
	switch {
	case last == nil:
		awaited = cause.LockUnread(cause.Silent)
	case last.value.Refused != nil:
		return nil, nil, last.value.Refused
	case lock.IsForbidden(last.value.Unread):
		states[0].roster.Narrowed = append(slices.Clip(states[0].roster.Narrowed), cause.LockNotRead(cause.Of(last.value.Unread)))
	case last.value.Unread != nil:
		awaited = cause.LockUnread(cause.Of(last.value.Unread))
	}
	if last != nil && known {
		held = last.value.HeldAgainst(c.q.Stopping, all)
	}
	if awaited == nil && time.Since(last.ended) > lockLasts {
		awaited = cause.LockUnread(cause.Silent)
	}
	if held != nil || awaited != nil || time.Since(last.ended) > lockLasts/2 {
		c.stopping.lock.refresh(ctx, c, func(ctx context.Context) lock.State { return lock.Read(ctx, c.tiers) })
	}
	return held, awaited, nil
}
