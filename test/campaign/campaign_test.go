package main

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/test/campaign/judge"
)

func TestCampaign(t *testing.T) {
	tools.Long(t)
	built, err := build(t.Context(), t.TempDir())
	sandboxtest.Must(t, err)
	for name, value := range built.variables() {
		t.Setenv(name, value)
	}
	withReplicas := func(name string, body func(*testing.T, programs)) {
		t.Run(name, func(t *testing.T) {
			tools.Need(t, "kube-apiserver")
			tools.Need(t, "haproxy")
			kubetest.Isolated(t, func(t *testing.T) { body(t, built) })
		})
	}
	withReplicas("every fault once", everyFaultOnce)
	withReplicas("the other routes", otherRoutes)
	t.Run("catches a high-water mark", func(t *testing.T) { catchesHighWaterMark(t, built) })
	t.Run("catches the event alone", func(t *testing.T) { catchesEventAlone(t, built) })
	withReplicas("catches a GET", catchesGET)
	t.Run("catches a refusal in a fault", func(t *testing.T) { catchesRefusalInFault(t, built) })
	t.Run("keeps a failed round", func(t *testing.T) { keepsFailedRound(t, built) })
}

// passes plays one round. The seed is fixed, so that a failure follows from a change; `make campaign` looks further.
func passes(t *testing.T, built programs, by route, only string) (judge.Ruling, totals) {
	choices, err := faultsOf(only, true)
	sandboxtest.Must(t, err)
	h, ruling, err := round{programs: built, seed: 1, choices: choices, faults: len(choices), route: by, burst: 3}.judged(t.Context())
	var total totals
	total.add(h, ruling)
	t.Logf("%s\n%v", by, total)
	sandboxtest.Must(t, err)
	return ruling, total
}

func otherRoutes(t *testing.T, built programs) {
	for _, by := range []route{balanced, namespaced} {
		if _, total := passes(t, built, by, "stale-cache,lost-event,replica-partition"); total.apiserver == 0 {
			t.Errorf("%s: no replica was asked about", by)
		}
	}
}

func everyFaultOnce(t *testing.T, built programs) {
	ruling, total := passes(t, built, discovered, "")
	if ruling.Refused == 0 || total.verdicts["timeout"] == 0 || total.verdicts[judge.Diverged] == 0 {
		t.Error("the faults and false claims did not bite")
	}
	if ruling.Stops == 0 || total.commands == 0 {
		t.Error("no server was stopped after a yes, or the command was never asked")
	}
	if ruling.Cleared == 0 || ruling.Located == 0 {
		t.Error("diff was not held to a healthy cluster and to damage")
	}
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
