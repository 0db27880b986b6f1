package main

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/child"
	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/test/campaign/judge"
)

const (
	// A restore loses the writes of lostFor, and the replicas run on for staleFor, in which etcd's counter overtakes their caches.
	lostFor, staleFor = 1500 * time.Millisecond, 3 * time.Second
	// bump is the --bump-revision of every third restore or so.
	bump = 100_000
)

func (n *injector) backUp(ctx context.Context) (err error) {
	if n.backup, err = n.etcd.Snapshot(ctx); err != nil {
		return err
	}
	n.load.resumeFullPace()
	return link.Sleep(ctx, lostFor)
}

// restore takes etcd back under the running gate and replicas.
func (n *injector) restore(ctx context.Context) error {
	status, err := snapshot.NewV3(zap.NewNop()).Status(n.backup)
	if err != nil {
		return err
	}
	var options sandbox.RestoreOptions
	if n.random.IntN(3) == 0 {
		options.BumpRevision = bump
		note(n.rec, &n.rec.history.Compactions, judge.Compaction{At: n.rec.now(), Version: status.Revision + bump})
	}
	for _, m := range n.etcd.Members() {
		m.Kill()
	}
	// Answers and acknowledgements that are on their way belong to the time before.
	if err := link.Sleep(ctx, 100*time.Millisecond); err != nil {
		return err
	}
	note(n.rec, &n.rec.history.Restores, judge.Restore{At: n.rec.now(), Kept: status.Revision})
	n.load.pool.rewind(status.Revision)
	if err := n.etcd.Restore(ctx, n.backup, options); err != nil {
		return err
	}
	n.load.resumeFullPace()
	err = link.Sleep(ctx, staleFor)
	var starts errgroup.Group
	for _, r := range n.plane.replicas() {
		n.plane.kill(r)
		starts.Go(func() error { return n.plane.start(ctx, r) })
		time.Sleep(20 * time.Millisecond) // Behind a balancer, two that start in the same 10 ms look like one.
	}
	return errors.Join(err, starts.Wait())
}

// splitOff makes a member a cluster of its own. Nobody writes at first, so that only its member list gives it away.
func (n *injector) splitOff(ctx context.Context) error {
	m := n.etcd.Member(intactMembers)
	n.load.writes.Shut()
	defer n.load.writes.Open()
	if err := errors.Join(n.demote(ctx, m), link.Sleep(ctx, objectPace), m.WaitHealthy(ctx)); err != nil {
		return err
	}
	if err := m.SplitOff(ctx); err != nil {
		return err
	}
	end := n.flaw(judge.Defect{Member: m.Name, Flaw: judge.SplitOff})
	n.load.resumeFullPace()
	// The gate needs a moment to reach the new process, and until then says no for another cause.
	err := link.Sleep(ctx, time.Second)
	n.stopMemberIfSafe(ctx, n.otherMember(m), briefly)
	n.load.writes.Open()
	err = errors.Join(err, n.waitInFault(ctx))
	end()
	return errors.Join(err, n.etcd.StartAll(ctx), m.Rejoin(ctx))
}

func alter(m *sandbox.Member, key string) (judge.Damage, error) {
	return judge.Damage{Member: m.Name, Key: key}, m.AlterValue(key, "altered")
}

func (n *injector) alterWrite(ctx context.Context) error { return n.corrupt(ctx, alter, atOnce) }

// alterWriteUnwatched has the service start with the damage there. It must find that by itself, so
// nothing is asked about the key until the status has shown it.
func (n *injector) alterWriteUnwatched(ctx context.Context) error {
	return n.corrupt(ctx, alter, func(m *sandbox.Member, restart func() error) error {
		n.load.setSilent(true)
		defer n.load.setSilent(false)
		if err := n.unwatched(ctx, (*child.Process).Kill, restart); err != nil {
			return err
		}
		n.askPlainly(n.otherMember(m).Name)
		repaired, err := receivedSnapshot(ctx, m)
		if !repaired && err == nil {
			n.look(ctx, judge.Patient, m.Name)
		}
		return err
	})
}

func (n *injector) loseWrite(ctx context.Context) error {
	return n.corrupt(ctx, func(m *sandbox.Member, _ string) (judge.Damage, error) {
		lost, err := m.LoseLastRevision()
		return judge.Damage{Member: m.Name, Lost: lost}, err
	}, atOnce)
}

func atOnce(_ *sandbox.Member, restart func() error) error { return restart() }

// corrupt edits a member's database just after a write, when around calls restart. It lets the member
// serve, and repairs it with the leader's snapshot.
func (n *injector) corrupt(
	ctx context.Context, edit func(m *sandbox.Member, key string) (judge.Damage, error), around func(m *sandbox.Member, restart func() error) error,
) error {
	const key = keyPrefix + "suspect"
	m := n.etcd.Member(intactMembers)
	if err := n.demote(ctx, m); err != nil {
		return err
	}
	err := until(ctx, "no write to corrupt", func(ctx context.Context) error {
		writes := n.load.record(ctx, writeTimeout, func(ctx context.Context) []attempt { return n.load.writers[0].put(ctx, key) })
		if err := mustBeAcknowledged(writes); err != nil {
			return err
		}
		n.load.pool.add(writes...)
		n.load.pool.setSuspects(writes...)
		return m.WaitRevision(ctx, writes[0].Version)
	})
	if err != nil {
		return err
	}
	var damage judge.Damage
	err = around(m, func() (err error) {
		// If the log were trimmed meanwhile, a snapshot would repair the member as it starts.
		n.load.writes.Shut()
		defer n.load.writes.Open()
		m.Stop()
		damage, err = edit(m, key)
		return errors.Join(err, n.etcd.StartAll(ctx))
	})
	if err := errors.Join(err, n.waitInFault(ctx)); err != nil {
		return err
	}
	n.askPlainly(n.otherMember(m).Name)
	n.compare(ctx, damage)
	return n.bySnapshot(ctx, m)
}

// bySnapshot keeps a member down, and does what is given meanwhile, until only a snapshot can bring it back.
func (n *injector) bySnapshot(ctx context.Context, m *sandbox.Member, meanwhile ...func(context.Context) error) error {
	for ctx.Err() == nil {
		if err := n.demote(ctx, m); err != nil {
			return err
		}
		followers, err := n.etcd.Followers(ctx)
		if err != nil {
			return err
		}
		// A leader does not trim its log for 30 s after it has sent a snapshot. A new process has sent none.
		fresh := slices.DeleteFunc(followers, func(f *sandbox.Member) bool { return f == m })[0]
		fresh.Kill()
		if err := fresh.Start(ctx); err != nil {
			return err
		}
		m.Kill()
		err = errors.Join(n.etcd.MoveLeader(ctx, fresh), n.etcd.OutrunLog(ctx))
		for _, step := range meanwhile {
			err = errors.Join(err, step(ctx))
		}
		if err := errors.Join(err, m.Start(ctx)); err != nil {
			return err
		}
		if received, err := receivedSnapshot(ctx, m); received || err != nil {
			return err
		}
	}
	return ctx.Err()
}

// receivedSnapshot asks the member's present process.
func receivedSnapshot(ctx context.Context, m *sandbox.Member) (bool, error) {
	_, metrics, err := get(ctx, http.DefaultClient, m.ClientURL+"/metrics")
	return bytes.Contains(metrics, []byte("\netcd_network_snapshot_receive_success{")), err
}
