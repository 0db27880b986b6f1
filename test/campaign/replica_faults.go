package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/rvobserver/rvobserver/internal/sandbox/child"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/test/campaign/judge"
)

const (
	// goawayFlag has the highest chance that kube-apiserver takes.
	goawayFlag   = "--goaway-chance=0.02"
	unservedFlag = "--runtime-config=policy/v1=false"
	// goawayFor is long enough for some hundreds of the gate's requests.
	goawayFor = 2 * time.Second
	// unlistedAfter is when the Lease of a replica that is cut off has lapsed.
	unlistedAfter = 28 * time.Second
)

func (n *injector) holdWatches(ctx context.Context) error {
	n.replica().HoldWatches()
	return n.waitInFault(ctx)
}

func (n *injector) cutOffReplica(ctx context.Context) error {
	r := n.replica()
	r.Etcd.Hold()
	defer n.out(r.Hostname)()
	return n.waitInFault(ctx)
}

// cutOffUntilUnlisted leaves a replica serving old data, after all records of it have lapsed. A compaction
// then takes the list's history too, and a new service has never seen it listed.
func (n *injector) cutOffUntilUnlisted(ctx context.Context) error {
	r := n.replica()
	other := n.otherReplica(r)
	r.Etcd.Hold()
	defer n.out(r.Hostname)()
	err := errors.Join(n.plane.failHealthCheck(ctx, r), link.Sleep(ctx, unlistedAfter))
	if err == nil && n.plane.route == discovered {
		err = until(ctx, "it is still listed", func(ctx context.Context) error { return other.Lists(ctx, other) })
	}
	if err == nil && n.random.IntN(2) == 0 {
		err = n.compact(ctx)
	}
	if err == nil && n.random.IntN(2) == 0 {
		err = n.unwatched(ctx, (*child.Process).Kill, func() error { return nil })
	}
	n.load.resumeFullPace()
	n.askPlainly(other.Hostname)
	return errors.Join(err, n.waitInFault(ctx))
}

func (n *injector) drainReplica(ctx context.Context) error {
	r := n.replica()
	return errors.Join(n.drain(ctx, r), n.plane.start(ctx, r))
}

// drain stops a replica in order. Its caches go stale while it serves on.
func (n *injector) drain(ctx context.Context, r *kube.Replica) error {
	r.HoldWatches()
	defer r.ReleaseWatches()
	defer n.plane.drain(r)()
	err := until(ctx, "it is still ready", func(ctx context.Context) error {
		if r.Ready(ctx) == nil {
			return errors.New("/readyz passes")
		}
		return n.plane.failHealthCheck(ctx, r)
	})
	defer n.flaw(judge.Defect{Member: r.Hostname, Flaw: judge.Unready})()
	n.load.resumeFullPace()
	n.askPlainly(n.otherReplica(r).Hostname)
	n.load.resumeFullPace()
	return err
}

// replaceReplica gives the oldest a successor with another hostname and address, whose caches soon go stale.
// The old one crashes or drains, before the successor starts or after.
func (n *injector) replaceReplica(ctx context.Context) error {
	next, err := n.plane.cluster.Add()
	if err != nil {
		return err
	}
	old, crashes := n.plane.replicas()[n.plane.memberOf(next)], n.random.IntN(2) == 0
	steps := []func() error{func() error {
		n.reads.addReplica(next)
		if err := n.plane.start(ctx, next); err != nil {
			return err
		}
		next.HoldWatches()
		defer next.ReleaseWatches()
		err := n.plane.promote(ctx, next)
		n.load.resumeFullPace()
		n.askPlainly(old.Hostname)
		return err
	}, func() error {
		if crashes {
			n.plane.kill(old)
			return nil
		}
		return n.drain(ctx, old)
	}}
	first := n.random.IntN(2)
	err = errors.Join(steps[first](), steps[1-first]())
	n.reads.remove(old.Hostname)
	return errors.Join(err, n.plane.retire(ctx, old, first == 1))
}

func (n *injector) otherReplica(r *kube.Replica) *kube.Replica {
	return n.plane.replicas()[1-n.plane.memberOf(r)]
}

// restart kills a replica, and starts it with these flags in place of those of an earlier fault.
func (n *injector) restart(ctx context.Context, r *kube.Replica, flags ...string) error {
	n.plane.kill(r)
	r.Flags = append(slices.DeleteFunc(r.Flags, func(flag string) bool { return flag == goawayFlag || flag == unservedFlag }), flags...)
	return n.plane.start(ctx, r)
}

// enableGoaway leaves the flag on through later faults, until a restart takes it off. The restart for it
// is a fault of its own, so that it excuses nothing in the one that it prepares.
func (n *injector) enableGoaway(ctx context.Context) error {
	if n.target = n.replica(); slices.Contains(n.target.Flags, goawayFlag) {
		return nil
	}
	return n.cause(ctx, fault{kind: "replica-kill", effect: judge.Disrupts, inject: func(n *injector, ctx context.Context) error {
		return n.restart(ctx, n.target, goawayFlag)
	}})
}

func (n *injector) waitForGoaways(ctx context.Context) error {
	for range 2 {
		n.load.resumeFullPace()
		if err := link.Sleep(ctx, goawayFor/2); err != nil {
			return err
		}
	}
	return nil
}

// unserve restarts a replica without a resource, as in the middle of an upgrade, and then with it again.
func (n *injector) unserve(ctx context.Context) error {
	r := n.replica()
	other := n.otherReplica(r)
	n.stopReplicaIfSafe(ctx, r, n.load.enoughFor(judge.HTTP))
	if err := n.restart(ctx, r, unservedFlag); err != nil {
		return err
	}
	end := n.flaw(judge.Defect{Member: r.Hostname, Flaw: judge.Unserved, Resource: budgets.name})
	err := until(ctx, "the resource is not gone", func(ctx context.Context) error {
		if _, err := budgets.cached(ctx, r, 1); !apierrors.IsNotFound(err) {
			return errors.Join(fmt.Errorf("%s does not deny that it has the resource", r.Addr), err)
		}
		return nil
	})
	err = errors.Join(err, n.waitInFault(ctx))
	if n.stopReplicaIfSafe(ctx, other, briefly) {
		err = errors.Join(err, n.plane.start(ctx, other))
	}
	end()
	return errors.Join(err, n.restart(ctx, r))
}

func (n *injector) stopReplicaIfSafe(ctx context.Context, r *kube.Replica, timeout time.Duration) (stopped bool) {
	claim := judge.Claim{Stopping: r.Hostname, Resource: budgets.name, Tier: judge.APIServer, Timeout: timeout}
	return n.stopIfSafe(ctx, claim, func() { n.plane.kill(r) }, func(ctx context.Context, w writer) []attempt { return w.apply(ctx, budgets, "after-stop") })
}
