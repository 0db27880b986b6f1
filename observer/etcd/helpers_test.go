package etcd_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/etcd"
	"github.com/rvobserver/rvobserver/versioner"
)

// gate is a running tier and its observer.
type gate struct {
	*observer.Observer
	tier *etcd.Tier
	name string
}

func open(t *testing.T, cfg etcd.Config) gate {
	t.Helper()
	tier, err := etcd.New(cfg)
	sandboxtest.Must(t, err)
	o, err := observer.New(observer.Config{Tiers: []observer.Tier{tier}})
	sandboxtest.Must(t, err)
	var running sync.WaitGroup
	running.Go(func() { tier.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return gate{o, tier, fmt.Sprintf("direct=%t prefix=%q", cfg.Direct, cfg.WatchPrefix)}
}

// ways holds a gate for each way to the evidence. They must all give the same verdicts.
type ways []gate

// openWays returns once each gate watches, so that the feeds see what is written next.
func openWays(t *testing.T, cfg etcd.Config) ways {
	t.Helper()
	direct, narrow := cfg, cfg
	direct.Direct, narrow.WatchPrefix = true, sandbox.LimitedPrefix
	all := ways{open(t, cfg), open(t, direct), open(t, narrow)}
	all.expect(t, latest(), observer.VerdictObserved)
	return all
}

func (all ways) expect(t *testing.T, q observer.Question, verdict observer.Verdict, phrases ...string) {
	t.Helper()
	var running sync.WaitGroup
	for _, g := range all {
		running.Go(func() { g.expect(t, q, verdict, phrases...) })
	}
	running.Wait()
}

// expect asks once, with all the time in the world. Where the deadline is to decide, it ends the
// question as soon as the phrases show that the members have had their say, and at least after a moment.
func (g gate) expect(t *testing.T, q observer.Question, verdict observer.Verdict, phrases ...string) observer.Report {
	t.Helper()
	missing := func(r observer.Report) (missing []string) {
		for _, phrase := range phrases {
			if !strings.Contains(r.Message, phrase) {
				missing = append(missing, phrase)
			}
		}
		return missing
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	q.Timeout = sandboxtest.Patience
	if start := time.Now(); verdict == observer.VerdictTimeout {
		q.Progress = func(r observer.Report) {
			if missing(r) == nil && time.Since(start) > 500*time.Millisecond {
				cancel()
			}
		}
	}
	r := g.Observe(ctx, q)
	if r.Verdict != verdict || missing(r) != nil {
		t.Errorf("%s, %+v:\ngot %s: %s\nwant %s with %q", g.name, q.Claim, r.Verdict, r.Message, verdict, phrases)
	}
	return r
}

func at(revision int64, expect observer.Expect, key string) observer.Question {
	return observer.Question{Claim: observer.Claim{Version: versioner.Version(revision), Expect: expect, Key: key}}
}

func written(revision int64) observer.Question { return at(revision, observer.ExpectWrite, "") }

func latest() observer.Question { return observer.Question{Claim: observer.Claim{Latest: true}} }

func byMajority(q observer.Question) observer.Question {
	q.Quorum.Etcd = observer.Majority
	return q
}

// keepWriting writes distinct keys as fast as it can, until stop is called.
func keepWriting(t *testing.T, c *sandbox.Cluster, prefix string) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			_, _ = c.Put(ctx, fmt.Sprint(prefix, i), "v")
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}
