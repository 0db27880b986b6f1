package observer_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

type states = map[string]observer.State

func TestWhichQuestionsCompare(t *testing.T) {
	named := observer.Claim{Latest: true, Key: "k"}
	for name, tc := range map[string]struct {
		q       observer.Question
		verdict observer.Verdict
		message string
	}{
		"latest":               {observer.Question{Claim: latest}, observer.VerdictDiverged, "m1 has diverged"},
		"a majority":           {observer.Question{Claim: latest, Quorum: majority}, observer.VerdictDiverged, "rvobserver diff"},
		"stopping a sound one": {observer.Question{Claim: latest, Stopping: []string{"m0"}}, observer.VerdictDiverged, "do not stop m0"},
		"stopping that one":    {observer.Question{Claim: latest, Stopping: []string{"m1"}}, observer.VerdictObserved, "safe to stop m1"},
		"positions alone":      {observer.Question{Claim: latest, SkipHash: true}, observer.VerdictObserved, "no data was compared"},
		"a version":            {observer.Question{Claim: at42}, observer.VerdictObserved, ""},
		"a key":                {observer.Question{Claim: named}, observer.VerdictObserved, ""},
		"a key, and the rest":  {observer.Question{Claim: named, Hash: true}, observer.VerdictDiverged, ""},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				etcd := tierOf(observer.Etcd, yes, yes, yes)
				etcd.compare = func(context.Context, observer.DiffOptions) tier.Comparison {
					return etcd.found(states{"m1": observer.StateDiverged})
				}
				expect(t, observerOf(t, etcd).Observe(t.Context(), tc.q), tc.verdict, tc.message)
			})
		})
	}
}

// slowly has each comparison take a second for each of its pages, and hang after the last if that is short of the total.
func slowly(t *fakeTier, pages, total int64) *fakeTier {
	t.compare = func(ctx context.Context, opts observer.DiffOptions) tier.Comparison {
		for done := int64(1); done <= pages && async.Pause(ctx, time.Second); done++ {
			opts.Progress(observer.DiffProgress{Tier: t.name, Done: done, Total: total})
		}
		if pages < total || ctx.Err() != nil {
			<-ctx.Done()
			return t.found(states{"m0": observer.StatePending})
		}
		return t.found(nil)
	}
	return t
}

func TestHowLongAComparisonMayTake(t *testing.T) {
	for name, tc := range map[string]struct {
		pages          int64
		timeout, after time.Duration
		verdict        observer.Verdict
		message        string
	}{
		"it advances":      {100, 0, 100 * time.Second, observer.VerdictObserved, ""},
		"it hangs":         {10, 0, 15 * time.Second, observer.VerdictTimeout, "10 percent done"},
		"it is cut off":    {100, 20500 * ms, 20500 * ms, observer.VerdictTimeout, "the comparison of the etcd members is 20 percent done: raise --timeout (timeout=) to 3m26s"},
		"it has not begun": {0, time.Second, time.Second, observer.VerdictTimeout, "had only begun"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start, o := time.Now(), observerOf(t, slowly(tierOf(observer.Etcd, yes, yes, yes), tc.pages, 100))
				expect(t, o.Observe(t.Context(), observer.Question{Claim: latest, Timeout: tc.timeout}), tc.verdict, tc.message)
				if took := time.Since(start); took != tc.after {
					t.Errorf("answered after %v, want %v", took, tc.after)
				}
			})
		})
	}
}

func TestADiffThatAdvancesIsNotCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := observerOf(t, slowly(tierOf(observer.Etcd, yes, yes), 1000, 1000))
		if r := o.Diff(t.Context(), observer.DiffOptions{}); !r.OK {
			t.Errorf("without a timeout: %s", r.Message)
		}
		r := o.Diff(t.Context(), observer.DiffOptions{Timeout: 100500 * ms})
		expect(t, observer.Report{Verdict: r.Verdict, Message: r.Message}, observer.VerdictTimeout, "10 percent done")
	})
}

func TestAComparisonThatKeepsStartingOverEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		etcd := tierOf(observer.Etcd, yes, yes)
		etcd.compare = func(ctx context.Context, opts observer.DiffOptions) tier.Comparison {
			for async.Pause(ctx, time.Second) {
				opts.Progress(observer.DiffProgress{Done: 1, Total: 2})
			}
			return tier.Comparison{}
		}
		expect(t, observerOf(t, etcd).Observe(t.Context(), observer.Question{Claim: latest}), observer.VerdictTimeout, "50 percent")
	})
}

func TestWhatHasChangedSinceAComparisonIsComparedAgain(t *testing.T) {
	closed := make(chan struct{})
	close(closed)
	for name, first := range map[string]func(*fakeTier) tier.Comparison{
		"a member came late": func(etcd *fakeTier) tier.Comparison { return etcd.found(states{"m1": observer.StateUnreachable}) },
		"a member reconnected": func(etcd *fakeTier) tier.Comparison {
			result := etcd.found(nil)
			result.Broken = append(result.Broken, closed)
			return result
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var runs atomic.Int32
				etcd := tierOf(observer.Etcd, yes, yes, yes)
				etcd.compare = func(context.Context, observer.DiffOptions) tier.Comparison {
					if runs.Add(1) == 1 {
						return first(etcd)
					}
					return etcd.found(states{"m1": observer.StateDiverged})
				}
				expect(t, observerOf(t, etcd).Observe(t.Context(), observer.Question{Claim: latest}), observer.VerdictDiverged, "m1")
			})
		})
	}
}

func TestStoppingAsksAgainAfterTheComparison(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		alarmedLater := func(ctx context.Context, c observer.Claim, report func(tier.Evidence)) {
			if time.Since(start) < time.Second {
				yes(ctx, c, report)
				return
			}
			report(tier.Evidence{State: observer.StateUnready, Final: true})
		}
		o := observerOf(t, slowly(tierOf(observer.Etcd, yes, alarmedLater, yes), 3, 3))
		expect(t, o.Observe(t.Context(), observer.Question{Claim: latest, Stopping: []string{"m0"}}), observer.VerdictUnavailable, "m1 is unready")
	})
}

func TestItemsAndTheServiceCompareNothingUnasked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs atomic.Int32
		etcd := tierOf(observer.Etcd, yes, yes)
		etcd.compare = func(context.Context, observer.DiffOptions) tier.Comparison {
			runs.Add(1)
			return etcd.found(nil)
		}
		items := []observer.Item{{latest}, {latest}}
		expect(t, observerOf(t, etcd).ObserveItems(t.Context(), observer.Question{}, items), observer.VerdictObserved, "")
		expect(t, observerOf(t, etcd).ObserveItems(t.Context(), observer.Question{Hash: true}, items), observer.VerdictObserved, "")

		service, err := observer.New(observer.Config{Tiers: []observer.Tier{etcd}, Monitored: true})
		if err != nil {
			t.Fatal(err)
		}
		service.Observe(t.Context(), observer.Question{Claim: latest})
		expect(t, service.Observe(t.Context(), observer.Question{Claim: latest, Hash: true}), observer.VerdictInvalid, "not offered")
		if runs.Load() != 1 {
			t.Errorf("%d comparisons, want only the one that was asked for", runs.Load())
		}
	})
}

// The comparison takes longer than the default timeout.
func TestItemsShareTheComparisonOfEtcd(t *testing.T) {
	var items []observer.Item
	for _, namespace := range []string{"a", "b", "c"} {
		items = append(items, observer.Item{{Latest: true, Resource: "pods", Namespace: namespace, Name: "x"}})
	}
	for name, tc := range map[string]struct {
		q     observer.Question
		first states
		runs  int32
		want  observer.Verdict
	}{
		"hash":            {observer.Question{Hash: true}, nil, 1, observer.VerdictObserved},
		"stopping":        {observer.Question{Stopping: []string{"m0"}}, nil, 1, observer.VerdictObserved},
		"one comes late":  {observer.Question{Hash: true}, states{"m1": observer.StateUnreachable}, 2, observer.VerdictObserved},
		"one is diverged": {observer.Question{Hash: true}, states{"m1": observer.StateDiverged}, 1, observer.VerdictDiverged},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var runs atomic.Int32
				etcd := slowly(tierOf(observer.Etcd, yes, yes, yes), 10, 10)
				read := etcd.compare
				etcd.compare = func(ctx context.Context, opts observer.DiffOptions) tier.Comparison {
					if result := read(ctx, opts); runs.Add(1) > 1 {
						return result
					}
					return etcd.found(tc.first)
				}
				tc.q.Tier = observer.Etcd
				for _, r := range observerOf(t, etcd).ObserveItems(t.Context(), tc.q, items).Items {
					expect(t, r, tc.want, "")
				}
				if runs.Load() != tc.runs {
					t.Errorf("%d comparisons, want %d", runs.Load(), tc.runs)
				}
			})
		})
	}
}

func TestASecondRunGetsTimeOfItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs atomic.Int32
		etcd := slowly(tierOf(observer.Etcd, yes, yes, yes), 100, 100)
		read := etcd.compare
		etcd.compare = func(ctx context.Context, opts observer.DiffOptions) tier.Comparison {
			if result := read(ctx, opts); runs.Add(1) > 1 {
				return result
			}
			return etcd.found(states{"m1": observer.StateUnreachable})
		}
		expect(t, observerOf(t, etcd).Observe(t.Context(), observer.Question{Claim: latest}), observer.VerdictObserved, "3 of 3")
	})
}
