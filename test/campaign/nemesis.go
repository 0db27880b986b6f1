package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/test/campaign/judge"
)

// calm is the shortest healthy stretch between two faults.
const calm = 400 * time.Millisecond

// A nemesis causes one fault at a time, and heals it.
type nemesis struct {
	*servers
	rec    *recorder
	load   *workload
	reads  *readers
	random *rand.Rand
	// backup is the snapshot for the next restore.
	backup string
}

func (n *nemesis) deal(ctx context.Context, deck []fault, count int) error {
	deck = slices.Clone(deck)
	for i := range count {
		if i%len(deck) == 0 {
			n.random.Shuffle(len(deck), func(a, b int) { deck[a], deck[b] = deck[b], deck[a] })
		}
		f := deck[i%len(deck)]
		if err := n.cause(ctx, f); err != nil {
			return fmt.Errorf("fault %d, %s, at %v: %w", i+1, f.kind, n.rec.now(), err)
		}
	}
	return link.Sleep(ctx, calm)
}

func (n *nemesis) cause(ctx context.Context, f fault) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if f.prepare != nil {
		if err := f.prepare(n, ctx); err != nil {
			return err
		}
	}
	if err := link.Sleep(ctx, calm); err != nil {
		return err
	}
	n.load.drain()
	n.load.pool.accuse()

	record := judge.Fault{Kind: f.kind, Effect: f.effect, Span: judge.Span{Start: n.rec.now()}}
	n.load.setFaulty(f.effect != judge.Harmless)
	err := f.inject(n, ctx)
	if err == nil {
		err = n.heal(ctx)
	}
	n.load.setFaulty(false)
	if record.End = n.rec.now(); err != nil {
		record.Kind, record.End = f.kind+" (unhealed)", record.End+patience
	}
	note(n.rec, &n.rec.history.Faults, record)
	return err
}

// heal returns once the servers themselves show that they are healthy. The gate is not
// asked, and gets no time to notice: a question that comes next must pass.
func (n *nemesis) heal(ctx context.Context) error {
	for _, r := range n.replicas {
		r.ReleaseWatches()
		r.Etcd.Release()
	}
	if err := n.etcd.Heal(ctx); err != nil {
		return err
	}
	n.load.hurry()
	healed := n.rec.now()
	return until(ctx, "the cluster did not heal", func(ctx context.Context) error {
		newest := n.load.pool.newest(len(n.replicas) > 0)
		if newest.Start < healed {
			return errors.New("no write is acknowledged")
		}
		for _, r := range n.replicas {
			if _, err := cached(ctx, r, newest.Version); err != nil {
				return err
			}
		}
		return nil
	})
}

// linger lets a fault last. Most are short; some outlast an election and the gate's two seconds of trust.
func (n *nemesis) linger(ctx context.Context) error {
	length := 200 + n.random.IntN(600)
	if n.random.IntN(6) == 0 {
		length = 2200 + n.random.IntN(1000)
	}
	n.load.hurry()
	return link.Sleep(ctx, time.Duration(length)*time.Millisecond)
}

func (n *nemesis) member() *sandbox.Member {
	return n.etcd.Member(n.random.IntN(len(n.etcd.Members())))
}

func (n *nemesis) replica() *kube.Replica { return n.replicas[n.random.IntN(len(n.replicas))] }

// demote makes sure that a member does not lead.
func (n *nemesis) demote(ctx context.Context, m *sandbox.Member) error {
	leader, err := n.etcd.Leader(ctx)
	if err != nil || leader != m {
		return err
	}
	members := n.etcd.Members()
	return n.etcd.MoveLeader(ctx, members[(slices.Index(members, m)+1)%len(members)])
}
