package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/test/campaign/judge"
)

// lostName is that of the objects whose events are lost. No other write touches them.
const lostName = "lost"

// awaitWatches waits until the service watches every cache, since it can find only what was lost under its watches.
func (n *injector) awaitWatches(ctx context.Context) error {
	for _, r := range n.replicas {
		if !slices.Contains(r.Flags, goawayFlag) {
			continue
		}
		if err := n.reconfigure(ctx, r); err != nil { // a GOAWAY can end a watch
			return err
		}
	}
	return until(ctx, "the service does not follow every cache", func(ctx context.Context) error {
		current, err := n.cachesIn(ctx, "current")
		if err == nil && len(current) != len(n.replicas)*len(resources) {
			err = fmt.Errorf("only %v are current", current)
		}
		return err
	})
}

// loseEvent has one replica miss a create, an update or a delete. Nothing is asked until the service's status shows it.
func (n *injector) loseEvent(ctx context.Context) error {
	r, res, w := n.replica(), resources[n.random.IntN(len(resources))], n.load.writers[0]
	put := func(ctx context.Context) []attempt { return w.apply(ctx, res, lostName) }
	remove := func(ctx context.Context) []attempt { return w.delete(ctx, res.key(lostName), res.name) }
	steps := [][]func(context.Context) []attempt{{put, remove, put}, {put, put}, {put, remove}}[n.random.IntN(3)]
	for _, step := range steps[:len(steps)-1] {
		if _, err := n.writeAndAwait(ctx, res, step); err != nil {
			return err
		}
	}

	n.load.setSilent(true)
	defer n.load.setSilent(false)
	r.DropEvent(res.key(lostName))
	lost, err := n.writeAndAwait(ctx, res, steps[len(steps)-1])
	if err != nil {
		return err
	}
	loss := judge.Loss{Member: r.Addr, Resource: res.name, Key: lost.Key, Version: lost.Version}
	for loss.Start = lost.End; err == nil && len(loss.Blamed) == 0 && n.rec.now() < loss.Start+judge.Patient; {
		if err = link.Sleep(ctx, 100*time.Millisecond); err == nil {
			loss.Blamed, err = n.cachesIn(ctx, string(judge.Diverged))
			loss.Looked = n.rec.now()
		}
	}

	n.load.pool.setSuspects(lost)
	n.load.setSilent(false)
	err = errors.Join(err, n.waitInFault(ctx))
	n.compare(ctx, judge.Damage{Member: r.Addr, Key: lost.Key})
	loss.End = n.rec.now()
	note(n.rec, &n.rec.history.Losses, loss)
	_, repairErr := n.writeAndAwait(ctx, res, put)
	return errors.Join(err, repairErr, n.awaitRepairSeen(ctx))
}

// awaitRepairSeen fails if the service takes longer than it promises. It needs both replicas for that, so no fault may follow sooner.
func (n *injector) awaitRepairSeen(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return until(ctx, "the service has not seen the repair", func(ctx context.Context) error {
		blamed, err := n.cachesIn(ctx, string(judge.Diverged))
		if err == nil && len(blamed) > 0 {
			err = fmt.Errorf("%v has still diverged", blamed)
		}
		return err
	})
}

// writeAndAwait makes a write, once, and waits until every cache of the resource is past it.
func (n *injector) writeAndAwait(ctx context.Context, res resource, write func(context.Context) []attempt) (attempt, error) {
	writes := n.load.record(ctx, patience, write)
	if err := mustBeAcknowledged(writes); err != nil {
		return attempt{}, err
	}
	return writes[0], awaitCaches(ctx, n.replicas, writes[0].Version, res)
}

// cachesIn names a replica for each of its caches that the service's status has in that state.
func (n *injector) cachesIn(ctx context.Context, state string) (names []string, err error) {
	var status struct {
		Tiers []tierAnswer `json:"tiers"`
	}
	_, body, err := get(ctx, n.load.client, n.gateURL+"/v1/status")
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(body, &status); err != nil {
		return nil, fmt.Errorf("the status: %w", err)
	}
	for _, tier := range status.Tiers {
		for _, m := range tier.Members {
			if tier.Resource != "" && m.State == state {
				names = append(names, m.server())
			}
		}
	}
	return names, nil
}
