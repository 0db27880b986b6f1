package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/rvobserver/rvobserver/test/campaign/judge"
)

// A round is a series of faults on servers of its own. Its seed fixes the faults, their targets
// and their lengths, but not their timing against the writes.
type round struct {
	programs
	seed uint64
	// choices is shuffled and gone through, repeatedly, until there have been that many faults.
	choices []fault
	faults  int
	route   route
	burst   int
	// alone says that no other work runs on the machine. Waiting for a core then excuses less, and the default timeouts must do.
	alone bool
	// fakeGate, if set, starts a gate in place of the built one, and returns its URL.
	fakeGate func(*servers) string
}

// judged plays the round. If it fails, the error has the seed and says where the history is kept.
func (r round) judged(ctx context.Context) (judge.History, judge.Ruling, error) {
	dir, err := os.MkdirTemp("", fmt.Sprintf("campaign-%d-", r.seed))
	if err != nil {
		return judge.History{}, judge.Ruling{}, err
	}
	h, err := r.play(ctx, dir)
	ruling := judge.Rule(h)
	if ctx.Err() != nil {
		err = nil // an interrupted round is judged as far as it got
	} else if err == nil && (ruling.Verified == 0 || ruling.MustPass == 0) {
		err = errors.New("the round proves nothing: no yes was verified, or none had to pass")
	}
	if err = errors.Join(err, violationsError(ruling)); err == nil {
		return h, ruling, os.RemoveAll(dir)
	}
	err = errors.Join(err, saveHistory(filepath.Join(dir, "history.json.gz"), h))
	return h, ruling, fmt.Errorf("%w\nseed %d failed; its history and logs are in %s", err, r.seed, dir)
}

// play returns as much history as there is, also with an error. It leaves the servers' logs in dir.
func (r round) play(ctx context.Context, dir string) (judge.History, error) {
	rec := newRecorder(r)
	s, err := startServers(ctx, r, rec, dir)
	if err != nil {
		return judge.History{}, err
	}
	defer s.close()

	reads := newReaders(rec, s)
	load := startWorkload(r, rec, s, reads)
	n := &injector{servers: s, rec: rec, load: load, reads: reads, random: rand.New(rand.NewPCG(r.seed, 0)), compares: r.fakeGate == nil}
	err = n.run(ctx, r.choices, r.faults)
	load.stop()
	reads.stop()
	for _, replica := range s.plane.replicas() {
		s.plane.kill(replica)
	}
	return rec.history, err
}
