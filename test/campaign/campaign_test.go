package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/test/campaign/judge"
)

func TestCampaign(t *testing.T) {
	tools.Long(t)
	built, err := build(t.Context(), t.TempDir())
	sandboxtest.Must(t, err)
	t.Run("every fault once", func(t *testing.T) { everyFaultOnce(t, built) })
	t.Run("catches a high-water mark", func(t *testing.T) { catchesHighWaterMark(t, built) })
	t.Run("catches the event alone", func(t *testing.T) { catchesEventAlone(t, built) })
	t.Run("catches a GET", func(t *testing.T) { catchesGET(t, built) })
	t.Run("catches a refusal in a fault", func(t *testing.T) { catchesRefusalInFault(t, built) })
	t.Run("keeps a failed round", func(t *testing.T) { keepsFailedRound(t, built) })
}

// everyFaultOnce does what it can without a kube-apiserver, and only then skips.
func everyFaultOnce(t *testing.T, built programs) {
	_, missing := tools.Find("kube-apiserver")
	choices, err := faultsOf("", missing == nil)
	sandboxtest.Must(t, err)
	r := round{programs: built, seed: rand.Uint64N(1e9), choices: choices, faults: len(choices), replicas: missing == nil, burst: 3}
	h, ruling, err := r.judged(t.Context())
	var total totals
	total.add(h, ruling)
	t.Logf("seed %d\n%v", r.seed, total)
	sandboxtest.Must(t, err)
	if ruling.Refused == 0 || total.verdicts["timeout"] == 0 || total.verdicts[judge.Diverged] == 0 {
		t.Error("the faults and false claims did not bite")
	}
	if ruling.Stops == 0 || total.commands == 0 {
		t.Error("no server was stopped after a yes, or the command was never asked")
	}
	if ruling.Cleared == 0 || ruling.Located == 0 {
		t.Error("diff was not held to a healthy cluster and to damage")
	}
	tools.Need(t, "kube-apiserver")
	if ruling.Noticed == 0 || total.printed == 0 || total.several == 0 {
		t.Error("no lost event was found, or nothing was asked about a printed object or several resources")
	}
}

func keepsFailedRound(t *testing.T, built programs) {
	t.Setenv("TMPDIR", t.TempDir())
	r := round{programs: built, seed: 42, burst: 3, fakeGate: wrongGate(t, judge.Etcd, func(*servers) fakeAnswer {
		return func(context.Context, url.Values) []string { return []string{"m0"} }
	})}
	h, ruling, err := r.judged(t.Context())
	kept, _ := filepath.Glob(filepath.Join(os.TempDir(), "*", "history.json.gz"))
	if len(kept) != 1 || !strings.Contains(fmt.Sprint(err), "seed 42 failed; its history and logs are in "+filepath.Dir(kept[0])) {
		t.Fatalf("kept %v, with the error: %v", kept, err)
	}
	loaded, err := loadHistory(kept[0])
	sandboxtest.Must(t, err)
	if diff := cmp.Diff(ruling, judge.Rule(loaded)); diff != "" || loaded.Seed != h.Seed {
		t.Errorf("the kept history of seed %d is ruled otherwise:\n%s", loaded.Seed, diff)
	}
}

func TestOnlyNamesTheKinds(t *testing.T) {
	choices, err := faultsOf("pause, restore", false)
	if err != nil || !slices.EqualFunc(choices, []string{"pause", "restore"}, func(f fault, kind string) bool { return f.kind == kind }) {
		t.Errorf("got %v and %v", choices, err)
	}
	if _, err := faultsOf("stale-cache", false); !strings.Contains(fmt.Sprint(err), "is not one of kill, stop") {
		t.Errorf("a fault of replicas, without any, gave %v", err)
	}
}
