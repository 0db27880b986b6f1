// Package contest has several callers at once restart members of real etcd clusters under `rvobserver lock`,
// while holders are killed and members cut off. Package turns rules on each round.
package contest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/test/campaign/judge/turns"
)

// Options describe a run.
type Options struct {
	// Program is the path of rvobserver. Etcd has those of etcd, since members in one process share a start time.
	Program string
	Etcd    []string
	// Seed is that of the first round. A round has five members if its seed is a multiple of three, and else three.
	Seed   uint64
	Rounds int
	// Clusters is how many rounds are played side by side.
	Clusters int
	// Check has the callers ask `check latest --stopping`, and take no lock.
	Check bool
}

// Run plays the rounds, and prints a line for each and the totals. It goes on after a round that has failed.
func Run(ctx context.Context, o Options) error {
	var mu sync.Mutex
	var lanes sync.WaitGroup
	total, turnstile := totals{}, make(chan struct{}, o.Clusters)
	for seed := o.Seed; seed < o.Seed+uint64(o.Rounds) && ctx.Err() == nil; seed++ {
		turnstile <- struct{}{}
		lanes.Go(func() {
			defer func() { <-turnstile }()
			members := 3
			if seed%3 == 0 {
				members = 5
			}
			r := &round{Options: o, plan: planOf(seed, members)}
			found, err := r.judged(ctx, members)
			if ctx.Err() != nil {
				_ = os.RemoveAll(r.dir)
				return
			}
			mu.Lock()
			defer mu.Unlock()
			total.add(r, found, err)
			fmt.Printf("seed %d: %d members, %d commands, %d violations; in all %d rounds\n",
				seed, members, len(r.history.Turns), len(found), total[rounds])
			if err != nil {
				fmt.Println(err)
			}
		})
	}
	lanes.Wait()
	if fmt.Print(total); total[failed] > 0 {
		return fmt.Errorf("%d of %d rounds failed", total[failed], total[rounds])
	}
	return ctx.Err()
}

// judged plays the round on a new cluster. If it fails, its history and logs are kept.
func (r *round) judged(ctx context.Context, members int) (found []turns.Violation, err error) {
	if r.dir, err = os.MkdirTemp("", "contest-"); err != nil {
		return nil, err
	}
	if r.etcd, err = sandbox.Start(ctx, sandbox.Options{Size: members, Binaries: r.Etcd}); err != nil {
		return nil, errors.Join(err, os.Remove(r.dir))
	}
	defer r.etcd.Close()
	err = r.play(ctx)
	found = turns.Rule(r.history)
	for _, v := range found {
		err = errors.Join(err, fmt.Errorf("%s: %s", v.Kind, v.What))
	}
	if err == nil {
		return nil, os.RemoveAll(r.dir)
	}
	for _, m := range r.etcd.Members() {
		_ = os.Rename(m.LogFile, filepath.Join(r.dir, m.Name+".log"))
	}
	history, _ := json.Marshal(r.history) // It has no field that can fail.
	kept := os.WriteFile(filepath.Join(r.dir, "history.json"), history, 0o600)
	return found, errors.Join(err, kept, fmt.Errorf("its history and logs are in %s", r.dir))
}
