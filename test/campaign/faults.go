package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/child"
	"github.com/rvobserver/rvobserver/test/campaign/judge"
)

// A fault is one kind of failure. What inject leaves stopped, paused or held is healed after it.
type fault struct {
	kind   string
	effect judge.Effect
	// weight is how often it comes in a round of the long run. Faults that heal slowly have less.
	weight int
	// prepare, if set, runs while the cluster is still healthy.
	prepare, inject func(*injector, context.Context) error
}

func etcdFaults() []fault {
	return []fault{
		{kind: "kill", weight: 3, effect: judge.Disrupts, inject: onAnyMember((*sandbox.Member).Kill)},
		{kind: "stop", weight: 2, effect: judge.Disrupts, inject: onAnyMember((*sandbox.Member).Stop)},
		{kind: "pause", weight: 4, effect: judge.Disrupts, inject: onAnyMember((*sandbox.Member).Pause)},
		{kind: "partition", weight: 5, effect: judge.Disrupts, inject: onAnyMember((*sandbox.Member).Hold)},
		{kind: "lost-quorum", weight: 1, effect: judge.Disrupts, inject: (*injector).loseQuorum},
		{kind: "frozen-follower", weight: 4, effect: judge.Disrupts, inject: (*injector).freeze},
		{kind: "slow-link", weight: 3, effect: judge.Harmless, inject: (*injector).slow},
		{kind: "leader-change", weight: 4, effect: judge.Harmless, inject: (*injector).changeLeader},
		{kind: "compaction", weight: 3, effect: judge.Harmless, inject: (*injector).compact},
		{kind: "defragmentation", weight: 3, effect: judge.Harmless, inject: func(n *injector, ctx context.Context) error { return n.member().Defragment(ctx) }},
		{kind: "snapshot-catch-up", weight: 1, effect: judge.Disrupts, inject: (*injector).forceSnapshot},
		{kind: "membership", weight: 1, effect: judge.Disrupts, inject: (*injector).changeMembership},
		{kind: "restore", weight: 1, effect: judge.Corrupts, prepare: (*injector).backUp, inject: (*injector).restore},
		{kind: "altered-write", weight: 1, effect: judge.Corrupts, inject: (*injector).alterWrite},
		{kind: "old-damage", weight: 1, effect: judge.Corrupts, inject: (*injector).alterWriteUnwatched},
		{kind: "alarm", weight: 2, effect: judge.Disrupts, inject: (*injector).raiseAlarm},
		{kind: "lost-write", weight: 2, effect: judge.Corrupts, inject: (*injector).loseWrite},
		{kind: "force-new-cluster", weight: 1, effect: judge.Corrupts, inject: (*injector).splitOff},
		{kind: "safe-stop", weight: 2, effect: judge.Disrupts, inject: (*injector).stopWhileSafe},
		{kind: "gate-kill", weight: 2, effect: judge.Disrupts, inject: restartGate((*child.Process).Kill)},
		{kind: "gate-stop", weight: 1, effect: judge.Disrupts, inject: restartGate((*child.Process).Stop)},
	}
}

func replicaFaults() []fault {
	return []fault{
		{kind: "stale-cache", weight: 5, effect: judge.Disrupts, inject: (*injector).holdWatches},
		{kind: "replica-partition", weight: 3, effect: judge.Disrupts, inject: (*injector).cutOffReplica},
		{kind: "unlisted-replica", weight: 1, effect: judge.Disrupts, inject: (*injector).cutOffUntilUnlisted},
		{kind: "replica-kill", weight: 1, effect: judge.Disrupts, inject: func(n *injector, ctx context.Context) error { return n.restart(ctx, n.replica()) }},
		{kind: "drain", weight: 1, effect: judge.Disrupts, inject: (*injector).drainReplica},
		{kind: "replacement", weight: 1, effect: judge.Disrupts, inject: (*injector).replaceReplica},
		{kind: "lost-event", weight: 2, effect: judge.Corrupts, inject: (*injector).loseEvent},
		{kind: "old-lost-event", weight: 1, effect: judge.Corrupts, inject: (*injector).loseEventUnwatched},
		{kind: "goaway-lost-event", weight: 1, effect: judge.Corrupts, prepare: (*injector).enableGoaway, inject: (*injector).loseEventAcrossGoaway},
		{kind: "goaway", weight: 1, effect: judge.Harmless, prepare: (*injector).enableGoaway, inject: (*injector).waitForGoaways},
		{kind: "unserved-resource", weight: 1, effect: judge.Disrupts, inject: (*injector).unserve},
	}
}

// faultsOf returns the faults with the kinds listed, or all.
func faultsOf(only string, replicas bool) (choices []fault, err error) {
	all := etcdFaults()
	if replicas {
		all = append(all, replicaFaults()...)
	}
	if only == "" {
		return all, nil
	}
	var kinds []string
	for _, f := range all {
		kinds = append(kinds, f.kind)
	}
	for kind := range strings.SplitSeq(only, ",") {
		i := slices.Index(kinds, strings.TrimSpace(kind))
		if i < 0 {
			return nil, fmt.Errorf("-only: %q is not one of %s", kind, strings.Join(kinds, ", "))
		}
		choices = append(choices, all[i])
	}
	return choices, nil
}

// weighted repeats each fault by its weight.
func weighted(choices []fault) (repeated []fault) {
	for _, f := range choices {
		repeated = append(repeated, slices.Repeat([]fault{f}, f.weight)...)
	}
	return repeated
}

// onAnyMember applies a fault to a random member, the leader as often as another.
func onAnyMember(apply func(*sandbox.Member)) func(*injector, context.Context) error {
	return func(n *injector, ctx context.Context) error {
		m := n.member()
		apply(m)
		defer n.out(m.Name)()
		if n.random.IntN(3) == 0 {
			n.stopMemberIfSafe(ctx, n.otherMember(m), briefly)
			return n.waitInFault(ctx) // Some faults should end in the middle of an election.
		}
		return n.waitWithOneDown(ctx, m)
	}
}

func (n *injector) loseQuorum(ctx context.Context) error {
	first := n.member()
	first.Hold()
	n.otherMember(first).Kill()
	for _, m := range n.etcd.Members() {
		defer n.out(m.Name)() // the third has nobody left to reach
	}
	return n.waitInFault(ctx)
}

func (n *injector) freeze(ctx context.Context) error {
	m := n.member()
	if err := n.demote(ctx, m); err != nil {
		return err
	}
	m.Freeze()
	return n.waitWithOneDown(ctx, m)
}

func (n *injector) slow(ctx context.Context) error {
	n.member().Slow(time.Duration(10+n.random.IntN(70)) * time.Millisecond)
	return n.waitInFault(ctx)
}

func (n *injector) changeLeader(ctx context.Context) error {
	leader, err := n.etcd.Leader(ctx)
	if err != nil {
		return err
	}
	return n.demote(ctx, leader)
}

// compact leaves none or a few of the newest versions.
func (n *injector) compact(ctx context.Context) error {
	version := max(n.load.pool.newest(false).Version-n.random.Int64N(2)*n.random.Int64N(100), 1)
	note(n.rec, &n.rec.history.Compactions, judge.Compaction{At: n.rec.now(), Version: version})
	return n.etcd.Compact(ctx, version)
}

func (n *injector) forceSnapshot(ctx context.Context) error {
	return n.bySnapshot(ctx, n.member(), n.compact)
}

// changeMembership adds a fourth member, as a voter that starts late or as a learner, and removes it again.
func (n *injector) changeMembership(ctx context.Context) error {
	add, learner := n.etcd.AddVoter, n.random.IntN(2) == 0
	if learner {
		add = n.etcd.AddLearner
	}
	m, err := add(ctx)
	if err != nil {
		return err
	}
	n.reads.addMember(m)
	defer n.reads.remove(m.Name)
	votes := n.rec.now()
	if !learner {
		err = n.waitInFault(ctx)
	}
	if err = errors.Join(err, m.Start(ctx)); err == nil && learner {
		err = n.etcd.Promote(ctx, m)
		votes = n.rec.now()
	}
	err = errors.Join(err, n.waitInFault(ctx))
	note(n.rec, &n.rec.history.Voters, judge.Voter{Span: n.rec.since(votes), Tier: judge.Etcd, Name: m.Name})
	return errors.Join(err, n.etcd.Remove(ctx, m))
}

// raiseAlarm has etcd refuse writes. Its reads, and so most of the evidence, go on.
func (n *injector) raiseAlarm(ctx context.Context) error {
	m, alarm, flaw := n.member(), sandbox.NoSpace, judge.Unready
	if n.random.IntN(2) == 0 {
		alarm, flaw = sandbox.Corrupt, judge.Doubted
	}
	if err := n.etcd.RaiseAlarm(ctx, m, alarm); err != nil {
		return err
	}
	end := n.flaw(judge.Defect{Member: m.Name, Flaw: flaw})
	n.askPlainly(n.otherMember(m).Name)
	n.look(ctx, judge.Patient, alarm.String())
	err := n.waitInFault(ctx)
	end()
	return errors.Join(err, n.etcd.DisarmAlarms(ctx))
}

// restartGate has the new gate meet a member that is cut off, half of the time.
func restartGate(end func(*child.Process)) func(*injector, context.Context) error {
	return func(n *injector, ctx context.Context) error {
		held := n.random.IntN(2) == 0
		err := n.unwatched(ctx, end, func() error {
			if held {
				n.member().Hold()
			}
			return nil
		})
		if err != nil || !held {
			return err
		}
		return n.waitInFault(ctx)
	}
}
