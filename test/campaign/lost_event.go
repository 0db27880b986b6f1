package main

import (
	"context"
	"errors"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox/child"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/test/campaign/judge"
)

// lostName is that of the objects whose events are lost. No other write touches them.
const lostName = "lost"

// loseEvent asks nothing until the status shows the loss, half of the time.
func (n *injector) loseEvent(ctx context.Context) error {
	silent := n.random.IntN(2) == 0 && n.plane.comparable()
	return n.withLostEvent(ctx, n.replica(), func(lose func() error) error {
		n.load.setSilent(silent)
		return lose()
	})
}

func (n *injector) loseEventUnwatched(ctx context.Context) error {
	return n.withLostEvent(ctx, n.replica(), func(lose func() error) error { return n.unwatched(ctx, (*child.Process).Kill, lose) })
}

// loseEventAcrossGoaway holds the replica's watches, so that the gate's connections are ended between the write and the gap.
func (n *injector) loseEventAcrossGoaway(ctx context.Context) error {
	return n.withLostEvent(ctx, n.target, func(lose func() error) error {
		n.load.resumeFullPace()
		n.target.HoldWatches()
		time.AfterFunc(goawayFor, n.target.ReleaseWatches)
		return lose()
	})
}

// withLostEvent has a replica miss a create, an update or a delete, when around calls lose. Another write repairs it.
func (n *injector) withLostEvent(ctx context.Context, r *kube.Replica, around func(lose func() error) error) error {
	res, w := resources[n.random.IntN(len(resources))], n.load.writers[1-n.plane.memberOf(r)]
	put := func(ctx context.Context) []attempt { return w.apply(ctx, res, lostName) }
	remove := func(ctx context.Context) []attempt { return w.delete(ctx, res.key(lostName), res.name) }
	steps := [][]func(context.Context) []attempt{{put, remove, put}, {put, put}, {put, remove}}[n.random.IntN(3)]
	for _, step := range steps[:len(steps)-1] {
		if _, err := n.writeAndAwait(ctx, res, step); err != nil {
			return err
		}
	}

	var lost attempt
	err := around(func() (err error) {
		r.DropEvent(res.key(lostName))
		lost, err = n.writeAndAwait(ctx, res, steps[len(steps)-1])
		return err
	})
	if err != nil {
		return err
	}
	n.load.pool.setSuspects(lost)
	if n.plane.comparable() {
		n.look(ctx, judge.Patient, r.Hostname)
		n.load.setSilent(false)
		n.askPlainly(n.otherReplica(r).Hostname)
		n.compare(ctx, judge.Damage{Member: r.Hostname, Key: lost.Key})
	}
	err = n.waitInFault(ctx)
	note(n.rec, &n.rec.history.Losses, judge.Loss{Span: n.rec.since(lost.End), Member: r.Hostname, Key: lost.Key, Version: lost.Version})
	_, repairErr := n.writeAndAwait(ctx, res, put)
	n.look(ctx, judge.Recompare) // It needs both replicas to see the repair, so no fault may follow sooner.
	return errors.Join(err, repairErr)
}

// writeAndAwait makes a write, once, and waits until every cache of the resource is past it.
func (n *injector) writeAndAwait(ctx context.Context, res resource, write func(context.Context) []attempt) (attempt, error) {
	writes := n.load.record(ctx, patience, write)
	if err := mustBeAcknowledged(writes); err != nil {
		return attempt{}, err
	}
	return writes[0], awaitCaches(ctx, n.plane.replicas(), writes[0].Version, res)
}
