// Command campaign puts seeded random faults to real etcd members and kube-apiservers, asks the
// built gate about concurrent writes meanwhile, and has package judge rule on what it answered.
// Run it from the checkout; docs/testing.md describes it.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox/netns"
	"github.com/rvobserver/rvobserver/test/campaign/contest"
	"github.com/rvobserver/rvobserver/test/campaign/judge"
)

type options struct {
	seed                 uint64
	questions, faults    int
	burst                int
	only, route, history string
	etcdOnly, shared     bool
	contest              contest.Options
}

func main() {
	var o options
	flag.Uint64Var(&o.seed, "seed", rand.Uint64N(1e9), "seed of the first round; each later round adds 1")
	flag.IntVar(&o.questions, "questions", 1_000_000, "go on until this many questions are answered")
	flag.IntVar(&o.faults, "faults", 500, "go on until this many faults are healed")
	flag.IntVar(&o.burst, "burst", 20, "questions after each write of a key")
	flag.StringVar(&o.route, "route", "", fmt.Sprint("how the gate finds the replicas: one of ", routes, " (default each in turn, by the seed)"))
	flag.StringVar(&o.only, "only", "", "kinds of fault, separated by commas (default all)")
	flag.BoolVar(&o.etcdOnly, "etcd-only", false, "run no kube-apiserver")
	flag.BoolVar(&o.shared, "shared", false, "other work runs on this machine, so count more of the wait for a core as stalls, and give the service 10 s")
	flag.StringVar(&o.history, "judge", "", "rule on a kept `history.json.gz`, and run nothing")
	flag.IntVar(&o.contest.Rounds, "contest", 0, "play this many rounds of callers that contest the lock, and nothing else")
	flag.IntVar(&o.contest.Clusters, "clusters", 3, "with -contest, how many rounds to play side by side; too many starve etcd")
	flag.BoolVar(&o.contest.Check, "no-lock", false, "with -contest, ask check --stopping in place of lock, which must fail")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := o.run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		os.Exit(1)
	}
}

func (o options) run(ctx context.Context) error {
	if o.history != "" {
		h, err := loadHistory(o.history)
		if err != nil {
			return err
		}
		var total totals
		ruling := judge.Rule(h)
		total.add(h, ruling)
		fmt.Print(total)
		return violationsError(ruling)
	}
	choices, err := faultsOf(o.only, !o.etcdOnly)
	if err != nil {
		return err
	}
	if o.burst < 1 || o.contest.Clusters < 1 || flag.NArg() > 0 {
		return errors.New("-burst and -clusters must be 1 or more, and there are no arguments but flags")
	}
	if o.route != "" && !slices.Contains(routes, route(o.route)) {
		return fmt.Errorf("-route: %q is not one of %v", o.route, routes)
	}
	dir, err := os.MkdirTemp("", "campaign-programs-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	built, err := build(ctx, dir)
	if err != nil {
		return err
	}
	if o.contest.Rounds > 0 {
		o.contest.Program, o.contest.Etcd, o.contest.Seed = built.rvobserver, built.etcd, o.seed
		return contest.Run(ctx, o.contest)
	}
	if !o.etcdOnly {
		if os.Getenv(isolatedVariable) == "" {
			return built.rerunIsolated()
		}
		if err := netns.Configure(); err != nil {
			return err
		}
	}
	return o.play(ctx, round{programs: built, choices: weighted(choices), burst: o.burst, alone: !o.shared})
}

// play goes on after a round with violations, so that one run shows them all.
func (o options) play(ctx context.Context, r round) error {
	var total totals
	var failures error
	start := time.Now()
	for r.seed = o.seed; ctx.Err() == nil && (total.Answered < o.questions || total.faults() < o.faults); r.seed++ {
		if r.faults = len(r.choices); !o.etcdOnly {
			r.route = cmp.Or(route(o.route), routes[r.seed%uint64(len(routes))])
		}
		if total.Answered >= o.questions {
			r.faults = min(r.faults, o.faults-total.faults())
		}
		h, ruling, err := r.judged(ctx)
		total.add(h, ruling)
		fmt.Printf("seed %d, %s: %d questions, %d faults, %d violations; in all %d and %d after %v\n", r.seed, cmp.Or(r.route, "etcd alone"),
			ruling.Answered, len(h.Faults), len(ruling.Violations), total.Answered, total.faults(), time.Since(start).Round(time.Second))
		if err != nil {
			fmt.Println(err)
			failures = errors.Join(failures, fmt.Errorf("the round with seed %d failed", r.seed))
			if len(h.Faults) == 0 {
				break // the servers do not even start
			}
		}
	}
	fmt.Print(total)
	return errors.Join(failures, ctx.Err())
}
