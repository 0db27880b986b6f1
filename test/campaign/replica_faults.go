package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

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
)

func (n *injector) holdWatches(ctx context.Context) error {
	n.replica().HoldWatches()
	return n.waitInFault(ctx)
}

func (n *injector) cutOffReplica(ctx context.Context) error {
	r := n.replica()
	r.Etcd.Hold()
	defer n.out(r.Addr)()
	return n.waitInFault(ctx)
}

// restart kills a replica, and starts it with these flags in place of those of an earlier fault.
func restart(ctx context.Context, r *kube.Replica, flags ...string) error {
	r.Kill()
	r.Flags = append(slices.DeleteFunc(r.Flags, func(flag string) bool { return flag == goawayFlag || flag == unservedFlag }), flags...)
	return r.Start(ctx)
}

// reconfigure is restart as a fault of its own, so that it excuses nothing in the fault that it prepares.
func (n *injector) reconfigure(ctx context.Context, r *kube.Replica, flags ...string) error {
	return n.cause(ctx, fault{kind: "replica-kill", effect: judge.Disrupts, inject: func(_ *injector, ctx context.Context) error {
		return restart(ctx, r, flags...)
	}})
}

// enableGoaway leaves the flag on through later faults, until a restart takes it off.
func (n *injector) enableGoaway(ctx context.Context) error {
	return n.reconfigure(ctx, n.replica(), goawayFlag)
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
	i := n.random.IntN(len(n.replicas))
	r, other := n.replicas[i], n.replicas[(i+1)%len(n.replicas)]
	n.stopReplicaIfSafe(ctx, r, judge.Patient)
	if err := restart(ctx, r, unservedFlag); err != nil {
		return err
	}
	end := n.flaw(judge.Defect{Member: r.Addr, Flaw: judge.Unserved, Resource: budgets.name})
	err := until(ctx, "the resource is not gone", func(ctx context.Context) error {
		if _, err := budgets.cached(ctx, r, 1); !apierrors.IsNotFound(err) {
			return errors.Join(fmt.Errorf("%s does not deny that it has the resource", r.Addr), err)
		}
		return nil
	})
	err = errors.Join(err, n.waitInFault(ctx))
	if n.stopReplicaIfSafe(ctx, other, briefly) {
		err = errors.Join(err, other.Start(ctx))
	}
	end()
	return errors.Join(err, restart(ctx, r))
}

func (n *injector) stopReplicaIfSafe(ctx context.Context, r *kube.Replica, timeout time.Duration) (stopped bool) {
	claim := judge.Claim{Stopping: r.Addr, Resource: budgets.name, Tier: judge.APIServer, Timeout: timeout}
	return n.stopIfSafe(ctx, claim, r.Kill, func(ctx context.Context, w writer) []attempt { return w.apply(ctx, budgets, "after-stop") })
}
