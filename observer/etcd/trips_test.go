package etcd_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/etcd"
)

func farKeys(n int64) (items []observer.Item) {
	for revision := int64(2); revision < n+2; revision++ {
		items = append(items, observer.Item{at(revision, write, farKey(revision)).Claim})
	}
	return items
}

func TestRoundTripsOfAColdCheck(t *testing.T) {
	justLatest := []observer.Item{{latest().Claim}}
	for name, tc := range map[string]struct {
		cluster *farCluster
		items   []observer.Item
		trips   int
		// longest is the most keys that one request may hold.
		longest int64
	}{
		"latest, with hashes":  {&farCluster{version: "3.7.4"}, justLatest, 11, 0},
		"the same on 3.4":      {&farCluster{version: "3.4.23"}, justLatest, 12, 0},
		"300 keys":             {&farCluster{version: "3.7.4"}, farKeys(300), 10, 64},
		"300 compacted keys":   {&farCluster{version: "3.7.4", compacted: 500}, farKeys(300), 13, 64},
		"a low max-txn-ops":    {&farCluster{version: "3.7.4", maxOps: 20}, farKeys(300), 15, 20},
		"large values":         {&farCluster{version: "3.7.4", valueSize: 600 << 10}, farKeys(24), 12, 6},
		"a txn could crash it": {&farCluster{version: "3.5.6"}, farKeys(20), 12, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				o, hash := tc.cluster.open(t), tc.items[0][0].Latest
				r := o.ObserveItems(t.Context(), observer.Question{Hash: hash}, tc.items)
				trips, longest := float64(time.Since(start))/float64(roundTrip), tc.cluster.longest.Load()
				if !r.OK || trips > float64(tc.trips) || longest > tc.longest {
					t.Errorf("%v round trips, with up to %d keys in a request; want at most %d and %d: %s", trips, longest, tc.trips, tc.longest, r.Message)
				}
			})
		})
	}
}

func TestRunningOutOfTimeInOurOwnQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		unbatched := &farCluster{version: "3.5.6"}
		r := unbatched.open(t).ObserveItems(t.Context(), observer.Question{}, farKeys(300)).For(cause.Command)
		if r.Verdict != timeout || !strings.Contains(r.Message, "raise --timeout") {
			t.Errorf("got %s: %s", r.Verdict, r.Message)
		}
		for _, item := range r.Items {
			for _, m := range item.Tiers[0].Members {
				if m.State != observer.StateObserved && m.Reason != "queued" {
					t.Fatalf("%s is blamed: %s", m.Name, item.Message)
				}
			}
		}
	})
}

func TestKeysThatAreReadTogetherKeepTheirOwnAnswers(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{Size: 1, Auth: true})
	var items []observer.Item
	var want []observer.Verdict
	ask := func(revision int64, key string, verdict observer.Verdict) {
		items, want = append(items, observer.Item{at(revision, write, key).Claim}), append(want, verdict)
	}
	fill := func(from, to int, overwritten observer.Verdict) (last int64) {
		for i := from; i < to; i++ {
			key := fmt.Sprint("/app/", i)
			last = sandboxtest.Put(t, c, key, key)
			switch i % 20 {
			case 3:
				ask(last, key, overwritten)
				last = sandboxtest.Put(t, c, key, "again")
			case 7:
				ask(last, "/other/a", unavailable)
			case 11:
				ask(last, fmt.Sprint("/app/", i-1), mismatch)
			}
			ask(last, key, observed)
		}
		return last
	}
	sandboxtest.Must(t, c.Compact(t.Context(), fill(0, 60, expired)))
	fill(60, 120, observed)

	// At a distance, the reads queue up behind the first few.
	far := linkTo(t, c.Member(0))
	far.Delay(10 * time.Millisecond)
	g := open(t, etcd.Config{Endpoints: []string{far.URL()}, Direct: true, Username: c.Limited.Name, Password: c.Limited.Password})
	for i, r := range g.ObserveItems(t.Context(), observer.Question{Timeout: sandboxtest.Patience}, items).Items {
		if r.Verdict != want[i] {
			t.Errorf("%+v: got %s, want %s: %s", items[i][0], r.Verdict, want[i], r.Message)
		}
	}
}
