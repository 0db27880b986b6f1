package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/child"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/test/campaign/judge"
)

// healthyGap is the shortest healthy stretch between two faults.
const healthyGap = 400 * time.Millisecond

// An injector causes one fault at a time, and heals it.
type injector struct {
	*servers
	rec    *recorder
	load   *workload
	reads  *readers
	random *rand.Rand
	// backup is the snapshot for the next restore.
	backup string
	// target is the replica that a fault has prepared.
	target *kube.Replica
	// comparing holds the comparisons that run beside the faults. With a fake gate, compares is not set.
	comparing sync.WaitGroup
	compares  bool
}

func (n *injector) run(ctx context.Context, choices []fault, count int) error {
	defer n.comparing.Wait()
	choices = slices.Clone(choices)
	for i := range count {
		if i%len(choices) == 0 {
			n.random.Shuffle(len(choices), func(a, b int) { choices[a], choices[b] = choices[b], choices[a] })
		}
		f := choices[i%len(choices)]
		if err := n.cause(ctx, f); err != nil {
			return fmt.Errorf("fault %d, %s, at %v: %w", i+1, f.kind, n.rec.now(), err)
		}
	}
	return link.Sleep(ctx, healthyGap)
}

func (n *injector) cause(ctx context.Context, f fault) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if f.prepare != nil {
		if err := f.prepare(n, ctx); err != nil {
			return err
		}
	}
	gapEnds := time.Now().Add(healthyGap)
	n.compare(ctx, judge.Damage{})
	if err := link.Sleep(ctx, time.Until(gapEnds)); err != nil {
		return err
	}
	n.load.drain()
	n.load.pool.setSuspects()

	record := judge.Fault{Kind: f.kind, Effect: f.effect, Span: judge.Span{Start: n.rec.now()}}
	n.load.setFaulty(f.effect != judge.Harmless)
	n.compareMeanwhile(context.WithoutCancel(ctx))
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
func (n *injector) heal(ctx context.Context) error {
	for _, r := range n.plane.replicas() {
		r.ReleaseWatches()
		r.Etcd.Release()
	}
	if err := n.etcd.Heal(ctx); err != nil {
		return err
	}
	n.load.resumeFullPace()
	healed := n.rec.now()
	var newest attempt
	err := until(ctx, "the cluster did not heal", func(context.Context) error {
		if newest = n.load.pool.newest(n.plane != nil); newest.Start < healed {
			return errors.New("no write is acknowledged")
		}
		return nil
	})
	if err != nil || n.plane == nil {
		return err
	}
	return errors.Join(n.plane.settle(ctx), awaitCaches(ctx, n.plane.replicas(), newest.Version, resources...))
}

// flaw records a defect from now until the returned function is called.
func (n *injector) flaw(d judge.Defect) (end func()) {
	start := n.rec.now()
	return func() {
		d.Span = n.rec.since(start)
		note(n.rec, &n.rec.history.Defects, d)
	}
}

// out is flaw for a server that is stopped, paused or cut off.
func (n *injector) out(name string) (end func()) {
	return n.flaw(judge.Defect{Member: name, Flaw: judge.Out})
}

// unwatched does something while the service is down.
func (n *injector) unwatched(ctx context.Context, end func(*child.Process), do func() error) error {
	down := n.rec.now()
	end(n.gate)
	err := errors.Join(do(), n.startGate(ctx))
	note(n.rec, &n.rec.history.Outages, n.rec.since(down))
	return err
}

// askPlainly puts what a user would first: `latest` and a stop, to the command and the service. The
// workload does so too, but seldom by the command, and with little time.
func (n *injector) askPlainly(stopping string) {
	var asking sync.WaitGroup
	for _, via := range []judge.Via{judge.Check, judge.HTTP} {
		for _, name := range []string{"", stopping} {
			claim := judge.Claim{Expect: judge.ExpectWrite, Stopping: name, Via: via, Timeout: 2 * time.Second}
			if !n.plane.comparable() {
				claim.Tier = judge.Etcd
			}
			asking.Go(func() { note(n.rec, &n.rec.history.Questions, n.load.ask(question{Claim: claim})) })
		}
	}
	asking.Wait()
}

// waitInFault waits while a fault lasts. Some outlast an election, and the two seconds for which the gate caches what it knows.
func (n *injector) waitInFault(ctx context.Context) error {
	length := 200 + n.random.IntN(600)
	if n.random.IntN(6) == 0 {
		length = 2200 + n.random.IntN(1000)
	}
	n.load.resumeFullPace()
	return link.Sleep(ctx, time.Duration(length)*time.Millisecond)
}

// waitWithOneDown is waitInFault with one member out. Once a write shows that the others
// have a leader, the fault lasts until the questions about a majority have had their answers.
func (n *injector) waitWithOneDown(ctx context.Context, m *sandbox.Member) error {
	down := n.rec.now()
	n.load.resumeFullPace()
	err := until(ctx, "the other members took no write", func(context.Context) error {
		if n.load.pool.newest(false).Start < down {
			return errors.New("none is acknowledged")
		}
		return nil
	})
	if err != nil {
		return err
	}
	led := n.rec.now()
	n.load.setOneDown(m.Name)
	err = n.waitInFault(ctx)
	n.load.setOneDown("")
	n.load.drain()
	note(n.rec, &n.rec.history.OneDown, judge.Absence{Span: n.rec.since(led), Member: m.Name})
	return err
}

func (n *injector) member() *sandbox.Member {
	return n.etcd.Member(n.random.IntN(len(n.etcd.Members())))
}

func (n *injector) replica() *kube.Replica { return n.plane.replicas()[n.random.IntN(intactMembers)] }

// otherMember is any but m.
func (n *injector) otherMember(m *sandbox.Member) *sandbox.Member {
	others := slices.DeleteFunc(n.etcd.Members(), func(other *sandbox.Member) bool { return other == m })
	return others[n.random.IntN(len(others))]
}

// demote makes sure that a member does not lead.
func (n *injector) demote(ctx context.Context, m *sandbox.Member) error {
	leader, err := n.etcd.Leader(ctx)
	if err != nil || leader != m {
		return err
	}
	members := n.etcd.Members()
	return n.etcd.MoveLeader(ctx, members[(slices.Index(members, m)+1)%len(members)])
}
