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

// A fault is one card of the deck. What inject leaves stopped, paused or held is healed after it.
type fault struct {
	kind   string
	effect judge.Effect
	// cards is how often it comes in a round of the long run. The slower it heals, the fewer.
	cards int
	// prepare, if set, runs while the cluster is still healthy.
	prepare, inject func(*nemesis, context.Context) error
}

func etcdFaults() []fault {
	return []fault{
		{kind: "kill", cards: 3, effect: judge.Disrupts, inject: strike((*sandbox.Member).Kill)},
		{kind: "stop", cards: 2, effect: judge.Disrupts, inject: strike((*sandbox.Member).Stop)},
		{kind: "pause", cards: 4, effect: judge.Disrupts, inject: strike((*sandbox.Member).Pause)},
		{kind: "partition", cards: 5, effect: judge.Disrupts, inject: strike((*sandbox.Member).Hold)},
		{kind: "lost-quorum", cards: 1, effect: judge.Disrupts, inject: (*nemesis).loseQuorum},
		{kind: "frozen-follower", cards: 4, effect: judge.Disrupts, inject: (*nemesis).freeze},
		{kind: "slow-link", cards: 3, effect: judge.Harmless, inject: (*nemesis).slow},
		{kind: "leader-change", cards: 4, effect: judge.Harmless, inject: (*nemesis).changeLeader},
		{kind: "compaction", cards: 3, effect: judge.Harmless, inject: (*nemesis).compact},
		{kind: "defragmentation", cards: 3, effect: judge.Harmless, inject: func(n *nemesis, ctx context.Context) error { return n.member().Defragment(ctx) }},
		{kind: "snapshot-catch-up", cards: 1, effect: judge.Disrupts, inject: (*nemesis).outrun},
		{kind: "membership", cards: 1, effect: judge.Disrupts, inject: (*nemesis).changeMembership},
		{kind: "restore", cards: 1, effect: judge.Corrupts, prepare: (*nemesis).backUp, inject: (*nemesis).restore},
		{kind: "altered-write", cards: 1, effect: judge.Corrupts, inject: (*nemesis).alterWrite},
		{kind: "lost-write", cards: 2, effect: judge.Corrupts, inject: (*nemesis).loseWrite},
		{kind: "gate-kill", cards: 2, effect: judge.Disrupts, inject: restartGate((*child.Process).Kill)},
		{kind: "gate-stop", cards: 1, effect: judge.Disrupts, inject: restartGate((*child.Process).Stop)},
	}
}

func replicaFaults() []fault {
	return []fault{
		{kind: "stale-cache", cards: 5, effect: judge.Disrupts, inject: func(n *nemesis, ctx context.Context) error {
			n.replica().HoldWatches()
			return n.linger(ctx)
		}},
		{kind: "replica-partition", cards: 3, effect: judge.Disrupts, inject: func(n *nemesis, ctx context.Context) error {
			n.replica().Etcd.Hold()
			return n.linger(ctx)
		}},
		{kind: "replica-kill", cards: 1, effect: judge.Disrupts, inject: func(n *nemesis, ctx context.Context) error {
			r := n.replica()
			r.Kill()
			return r.Start(ctx)
		}},
	}
}

// deckOf returns the faults with the kinds listed, or all.
func deckOf(only string, replicas bool) (deck []fault, err error) {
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
		deck = append(deck, all[i])
	}
	return deck, nil
}

// weighted repeats each fault by its cards.
func weighted(deck []fault) (cards []fault) {
	for _, f := range deck {
		cards = append(cards, slices.Repeat([]fault{f}, f.cards)...)
	}
	return cards
}

// strike hits any member, the leader as often as another.
func strike(blow func(*sandbox.Member)) func(*nemesis, context.Context) error {
	return func(n *nemesis, ctx context.Context) error {
		blow(n.member())
		return n.linger(ctx)
	}
}

func (n *nemesis) loseQuorum(ctx context.Context) error {
	first := n.random.IntN(3)
	n.etcd.Member(first).Hold()
	n.etcd.Member((first + 1) % 3).Kill()
	return n.linger(ctx)
}

func (n *nemesis) freeze(ctx context.Context) error {
	m := n.member()
	if err := n.demote(ctx, m); err != nil {
		return err
	}
	m.Freeze()
	return n.linger(ctx)
}

func (n *nemesis) slow(ctx context.Context) error {
	n.member().Slow(time.Duration(10+n.random.IntN(70)) * time.Millisecond)
	return n.linger(ctx)
}

func (n *nemesis) changeLeader(ctx context.Context) error {
	leader, err := n.etcd.Leader(ctx)
	if err != nil {
		return err
	}
	return n.demote(ctx, leader)
}

// compact leaves none or a few of the newest versions.
func (n *nemesis) compact(ctx context.Context) error {
	version := max(n.load.pool.newest(false).Version-n.random.Int64N(2)*n.random.Int64N(100), 1)
	note(n.rec, &n.rec.history.Compactions, judge.Compaction{At: n.rec.now(), Version: version})
	return n.etcd.Compact(ctx, version)
}

func (n *nemesis) outrun(ctx context.Context) error {
	return n.bySnapshot(ctx, n.member(), n.compact)
}

// changeMembership adds a fourth member, as a voter that starts late or as a learner, and removes it again.
func (n *nemesis) changeMembership(ctx context.Context) error {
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
		err = n.linger(ctx)
	}
	if err = errors.Join(err, m.Start(ctx)); err == nil && learner {
		err = n.etcd.Promote(ctx, m)
		votes = n.rec.now()
	}
	err = errors.Join(err, n.linger(ctx))
	note(n.rec, &n.rec.history.Voters, judge.Voter{Span: n.rec.since(votes), Tier: judge.Etcd, Name: m.Name})
	return errors.Join(err, n.etcd.Remove(ctx, m))
}

// restartGate has the new gate meet a member that is cut off, half of the time.
func restartGate(end func(*child.Process)) func(*nemesis, context.Context) error {
	return func(n *nemesis, ctx context.Context) error {
		down := n.rec.now()
		end(n.gate)
		held := n.random.IntN(2) == 0
		if held {
			n.member().Hold()
		}
		err := n.startGate(ctx)
		note(n.rec, &n.rec.history.Outages, n.rec.since(down))
		if err != nil || !held {
			return err
		}
		return n.linger(ctx)
	}
}
