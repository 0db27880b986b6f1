package apiserver_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/apiserver"
	"github.com/rvobserver/rvobserver/versioner"
)

// fill makes so many ConfigMaps.
func (s *script) fill(prefix string, n int) {
	for i := range n {
		s.put(fmt.Sprint(prefix, i))
	}
}

// missEverywhere has every replica miss the writes, and move on.
func (s *script) missEverywhere(write func()) {
	for _, r := range s.Replicas {
		r.Set(faults{MissesEvents: true})
		defer r.Set(faults{})
	}
	write()
}

func isGet(req *http.Request) bool { return strings.Contains(req.URL.Path, "/configmaps/") }

// compareCaches returns the names that differ, and wants every replica equal if there are none.
func (s *script) compareCaches(cfg apiserver.Config, depth tier.Depth, keys tier.KeyLister) (names []string) {
	opts := tier.DiffOptions{Depth: depth, Timeout: ample}
	found, err := serveOnce(s, cfg).CompareCaches(s.Context(), opts, nil, keys)
	must(s, err)
	for _, d := range found.Differences {
		names = append(names, d.Name)
	}
	for _, scope := range found.Scopes {
		for _, m := range scope.Members {
			if len(names) == 0 && m.State != observer.StateEqual {
				s.Errorf("%s is %s in %s: %s", m.Name, m.State, scope.Resource, m.Message)
			}
		}
	}
	return names
}

func TestAComparisonLastsWhileItsReplicasDo(t *testing.T) {
	for name, tc := range map[string]struct {
		event func(*script)
		void  bool
	}{
		"a connection ends":       {func(s *script) { s.b.Disconnect() }, false},
		"a GOAWAY":                {func(s *script) { s.b.Set(faults{GoAways: 1}) }, false},
		"it is out of reach":      {func(s *script) { s.b.Set(faults{Down: true}) }, true},
		"it is another process":   {func(s *script) { s.b.StartAt(time.Now()); s.b.Disconnect() }, true},
		"the one to stop is down": {func(s *script) { s.a.Set(faults{Down: true}) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(s *script) {
				opts := tier.DiffOptions{Depth: tier.Versions, Timeout: ample}
				opts.Stopping = []tier.Identity{{Endpoint: "https://" + s.a.Addr}}
				found, err := serveOnce(s, s.config("configmaps")).CompareCaches(s.Context(), opts, nil, nil)
				must(s, err)
				time.Sleep(time.Minute)
				tc.event(s)
				time.Sleep(time.Minute)
				if void := slices.ContainsFunc(found.Broken, async.Closed); void != tc.void {
					s.Errorf("void is %t", void)
				}
			})
		})
	}
}

func TestEtcdsKeysShowWhatEveryReplicaMissed(t *testing.T) {
	for _, depth := range []tier.Depth{tier.Everything, tier.Versions} {
		t.Run(fmt.Sprint(depth), func(t *testing.T) {
			scripted(t, func(s *script) {
				deleted := s.put("deleted")
				s.fill("old", 50)
				cfg, gets := counting(s.config("configmaps", "secrets"), s.a.Addr, isGet)
				if got := s.compareCaches(cfg, depth, s.Cluster); len(got) > 0 || gets.Load() > 0 {
					s.Errorf("a sound cluster took %d reads, and differs in %q", gets.Load(), got)
				}
				s.missEverywhere(func() {
					s.Delete(deleted)
					s.put("made")
					s.put("old7")
					s.putSecret()
				})
				want := []string{"deleted", "made", "old7", "secret"}
				if got := s.compareCaches(cfg, depth, s.Cluster); !slices.Equal(got, want) || gets.Load() > 6 {
					s.Errorf("got %q in %d reads, want %q", got, gets.Load(), want)
				}
			})
		})
	}
}

// restored is an etcd whose connection has ended since it gave its keys.
type restored struct{ tier.KeyLister }

func (r restored) ListKeys(
	ctx context.Context, opts tier.DiffOptions, c tier.Claim, each func(string, versioner.Version),
) (<-chan struct{}, error) {
	session, end := context.WithCancel(ctx)
	defer end()
	_, err := r.KeyLister.ListKeys(ctx, opts, c, each)
	return session.Done(), err
}

func TestAComparisonOfCachesEndsWithTheConnectionToEtcd(t *testing.T) {
	scripted(t, func(s *script) {
		replicas, opts := serveOnce(s, s.config("configmaps")), tier.DiffOptions{Depth: tier.Versions, Timeout: ample}
		for want, keys := range map[bool]tier.KeyLister{false: s.Cluster, true: restored{s.Cluster}} {
			found, err := replicas.CompareCaches(s.Context(), opts, nil, keys)
			if void := slices.ContainsFunc(found.Broken, async.Closed); err != nil || void != want {
				s.Errorf("void is %t: %v", void, err)
			}
		}
	})
}

type keyLister func(each func(string, versioner.Version)) error

func (l keyLister) ListKeys(
	_ context.Context, _ tier.DiffOptions, _ tier.Claim, each func(string, versioner.Version),
) (<-chan struct{}, error) {
	return nil, l(each)
}

func TestWithoutEtcdsKeysTheObjectsAreRead(t *testing.T) {
	for name, keys := range map[string]keyLister{
		"stored elsewhere": func(func(string, versioner.Version)) error { return nil },
		"moved elsewhere": func(each func(string, versioner.Version)) error {
			for i := range 1000 {
				each(fmt.Sprint("default/old", i), 2)
			}
			return nil
		},
		"refused": func(func(string, versioner.Version)) error { return errors.New("permission denied") },
		"down": func(func(string, versioner.Version)) error {
			time.Sleep(ample / 3)
			return context.DeadlineExceeded
		},
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(s *script) {
				s.Aggregate("")
				s.fill("old", 300)
				last := s.put("last")
				cfg, gets := counting(s.config(), s.a.Addr, isGet)
				start := time.Now()
				if got := s.compareCaches(cfg, tier.Versions, keys); len(got) > 0 || gets.Load() > 200 {
					s.Errorf("a sound cluster took %d reads, and differs in %q", gets.Load(), got)
				}
				if took := time.Since(start); took > ample/2 {
					s.Errorf("it took %v", took)
				}
				s.missEverywhere(func() { s.Delete(last) })
				cfg.Resources = []string{"configmaps"}
				if got := s.compareCaches(cfg, tier.Versions, keys); !slices.Equal(got, []string{"last"}) {
					s.Errorf("got %q", got)
				}
			})
		})
	}
}

func TestWhatEtcdsKeysShowIsNotDroppedIfAReadFails(t *testing.T) {
	scripted(t, func(s *script) {
		var made observer.Claim
		s.missEverywhere(func() { made = s.put("made") })
		keys := keyLister(func(each func(string, versioner.Version)) error {
			each("default/made", made.Version)
			s.a.Set(faults{CutOff: true})
			s.b.Set(faults{CutOff: true})
			return nil
		})
		opts := tier.DiffOptions{Depth: tier.Versions, Timeout: ample}
		found, err := serveOnce(s, s.config("configmaps")).CompareCaches(s.Context(), opts, nil, keys)
		must(s, err)
		for _, m := range found.Scopes[0].Members {
			if m.State == observer.StateEqual {
				s.Errorf("%s lacks an object, and is equal", m.Name)
			}
		}
	})
}

func TestKeysThatCannotBeReadAreInTheVerdict(t *testing.T) {
	scripted(t, func(s *script) {
		refused := keyLister(func(func(string, versioner.Version)) error { return errors.New("permission denied") })
		opts := tier.DiffOptions{Depth: tier.Versions, Timeout: ample}
		found, err := serveOnce(s, s.config("configmaps")).CompareCaches(s.Context(), opts, nil, refused)
		if err != nil || !slices.Contains(found.Narrowed, cause.KeysUnread) {
			s.Errorf("got %v and %v", found.Narrowed, err)
		}
	})
}

func TestAQuestionReadsASampleAndADiffEveryObject(t *testing.T) {
	scripted(t, func(s *script) {
		s.fill("old", 300)
		var gets atomic.Int64
		svc := serveOnce(s, tapped(s.config("configmaps"), func(req *http.Request) func() {
			if isGet(req) {
				gets.Add(1)
			}
			return nil
		}))
		must(s, differs(svc.ask(s, ask(latest("configmaps"))), yes, "250 of 300 cached objects", nil))
		if n := gets.Swap(0); n != 250 {
			s.Errorf("the question read %d objects", n)
		}
		if r := svc.Diff(s.Context(), observer.DiffOptions{}); !r.OK || gets.Load() != 300 {
			s.Errorf("the diff read %d objects: %s", gets.Load(), r.Message)
		}
	})
}

func TestLatestFindsARestoreWhoseCounterHasCaughtUp(t *testing.T) {
	for name, test := range map[string]struct {
		forbidden string
		restored  bool
	}{
		"restored": {"", true}, "restored, and no right to get": {"get", true}, "sound, and no right to get": {"get", false},
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(s *script) {
				s.Forbid(forbid(test.forbidden, "configmaps"))
				s.fill("old", 300)
				kept, verdict := s.put("kept"), yes
				s.put("lost")
				if test.restored {
					s.Restore(kept.Version)
					verdict = observer.VerdictDiverged
				}
				s.Put("leases", "default", "filler")
				s.fill("new", 50)
				must(s, differs(s.askOnce(latest("configmaps")), verdict, "", nil))
			})
		})
	}
}

func TestAReplicaThatIsToBeStoppedHoldsNobodyUp(t *testing.T) {
	for name, fault := range map[string]faults{
		"down": {Down: true}, "silent": {Silent: true}, "cut off": {CutOff: true}, "stale": heldConfigMaps,
		"wrong": {MissesEvents: true}, "refusing": {Refuses: "configmaps"},
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(s *script) {
				s.Aggregate("")
				s.Forbid(forbid("list", "secrets"))
				svc := serveOnce(s, s.config())
				must(s, svc.ask(s, ask(latest("*"))).Err())
				s.b.Set(fault)
				s.put("x")
				start := time.Now()
				r := svc.ask(s, observer.Question{Claim: latest("*"), Stopping: []string{s.b.Addr}, Timeout: time.Minute})
				if took := time.Since(start); !r.OK || took > 4*time.Second {
					s.Errorf("after %v: %s", took, r.Message)
				}
			})
		})
	}
}

// A create has no name to read, so only the list of the replica that has it shows that the other lacks it.
func TestTheOnlyRightReplicaMayNotBeStopped(t *testing.T) {
	scripted(t, func(s *script) {
		s.miss(func() { s.put("made") })
		q := observer.Question{Claim: latest("configmaps"), Stopping: []string{s.a.Addr}}
		must(s, differs(serveOnce(s, s.config()).ask(s, q), observer.VerdictDiverged, s.b.Addr, nil))
	})
}

// b has missed 320 creates. a may have missed a delete, which looks like one more of those, and is read last.
func TestABadlyWrongCacheCostsAQuestionLittle(t *testing.T) {
	const diverged, equal, pending = observer.StateDiverged, observer.StateEqual, observer.StatePending
	for name, test := range map[string]struct {
		bothWrong, withKeys, untilWrong bool
		a                               observer.State
		mostReads                       int64
	}{
		"etcd's keys clear the other":     {withKeys: true, a: equal, mostReads: 70},
		"etcd's keys accuse the other":    {withKeys: true, bothWrong: true, a: diverged, mostReads: 70},
		"the other is read":               {a: equal, mostReads: 330},
		"the other is read, and is wrong": {bothWrong: true, a: diverged, mostReads: 330},
		"the other is left":               {bothWrong: true, untilWrong: true, a: pending, mostReads: 70},
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(s *script) {
				last := s.put("z")
				s.a.Set(faults{MissesEvents: test.bothWrong})
				s.Delete(last)
				s.a.Set(faults{})
				s.miss(func() { s.fill("made", 320) })
				var keys tier.KeyLister
				if test.withKeys {
					keys = s.Cluster
				}
				cfg, gets := counting(s.config("configmaps"), s.a.Addr, isGet)
				opts := tier.DiffOptions{Depth: tier.Versions, Timeout: ample, UntilWrong: test.untilWrong}
				found, err := serveOnce(s, cfg).CompareCaches(s.Context(), opts, nil, keys)
				must(s, err)
				a, b := found.Scopes[0].Members[0].State, found.Scopes[0].Members[1].State
				if a != test.a || b != diverged || gets.Load() > test.mostReads {
					s.Errorf("a is %s after %d reads, and b is %s", a, gets.Load(), b)
				}
			})
		})
	}
}

func TestStoppingABadlyWrongReplicaComparesAllOfTheOther(t *testing.T) {
	scripted(t, func(s *script) {
		last := s.put("z")
		s.miss(func() { s.fill("made", 320) })
		cfg, gets := counting(s.config(), s.a.Addr, isGet)
		svc, q := serveOnce(s, cfg), observer.Question{Claim: latest("configmaps"), Timeout: ample}
		r := svc.ask(s, q)
		if r.Verdict != observer.VerdictDiverged || r.Tiers[0].Members[0].State != observer.StatePending || gets.Load() > 70 {
			s.Errorf("after %d reads: %s", gets.Load(), r.Message)
		}
		q.Stopping = []string{s.b.Addr}
		must(s, differs(svc.ask(s, q), yes, "", []observer.State{observed, observer.StateStopping}))
		s.a.Set(faults{MissesEvents: true})
		s.Delete(last)
		// Where all are wrong, stopping one is a repair.
		must(s, differs(svc.ask(s, q), yes, s.a.Addr, []observer.State{diverged, observer.StateStopping}))
	})
}

func TestOnlyADiffWaitsForAReplicaThatIsDown(t *testing.T) {
	scripted(t, func(s *script) {
		s.b.Set(faults{Down: true})
		start := time.Now()
		r := serveOnce(s, s.config("configmaps")).Diff(s.Context(), observer.DiffOptions{Depth: tier.Versions})
		a, b := r.Scopes[0].Members[0].State, r.Scopes[0].Members[1].State
		if took := time.Since(start); a != observer.StateEqual || b != unreachable || took > time.Second {
			s.Errorf("after %v: %s", took, r.Message)
		}
	})
}

// The timeout is shorter than the whole, so the comparison ends only if it reports progress within the resource.
func TestAScrubOutlastsCompactions(t *testing.T) {
	scripted(t, func(s *script) {
		s.fill("old", 1001)
		s.a.Set(faults{Compacts: true})
		cfg := s.config("configmaps")
		cfg.Replicas = cfg.Replicas[:1]
		ctx, cancel := context.WithTimeout(s.Context(), 15*time.Second)
		defer cancel()
		opts := observer.DiffOptions{Gentle: true, Timeout: 3 * time.Second, OpenEnded: true}
		start := time.Now()
		if r := serveOnce(s, cfg).Diff(ctx, opts); !r.OK || time.Since(start) < 10*time.Second {
			s.Errorf("after %v: %s", time.Since(start), r.Message)
		}
	})
}

func TestAReplicaWithoutACacheIsAskedForOnePage(t *testing.T) {
	scripted(t, func(s *script) {
		s.fill("old", 501)
		s.b.Set(faults{NoCache: true})
		cfg, lists := counting(s.config("configmaps"), s.b.Addr, func(req *http.Request) bool {
			if isFullList(req) && !req.URL.Query().Has("limit") {
				s.Errorf("etcd is asked for all at once: %s", req.URL)
			}
			return isFullList(req) || isGet(req)
		})
		if r := serveOnce(s, cfg).ask(s, ask(latest("configmaps"))); !r.OK || lists.Load() != 1 {
			s.Errorf("after %d reads: %s", lists.Load(), r.Message)
		}
	})
}

func TestACacheThatGivesAPageIsStillCompared(t *testing.T) {
	for verdict, misses := range map[observer.Verdict]bool{yes: false, observer.VerdictDiverged: true} {
		t.Run(string(verdict), func(t *testing.T) {
			scripted(t, func(s *script) {
				s.fill("old", 501)
				s.b.Set(faults{PagesCache: true, MissesEvents: misses})
				s.put("made")
				must(s, differs(s.askOnce(latest("configmaps")), verdict, "", nil))
			})
		})
	}
}

func TestAQuietCacheThatIsBeingWrittenCostsNoWait(t *testing.T) {
	scripted(t, func(s *script) {
		s.a.Set(faults{NoPull: true})
		s.b.Set(faults{NoPull: true})
		deleted := s.put("deleted")
		var first atomic.Bool
		cfg := tapped(s.config("configmaps"), func(req *http.Request) func() {
			if isGet(req) && first.CompareAndSwap(false, true) {
				s.Delete(deleted)
				s.putSecret()
			}
			return nil
		})
		start := time.Now()
		if got := s.compareCaches(cfg, tier.Versions, nil); len(got) > 0 || time.Since(start) > time.Second {
			s.Errorf("after %v it differs in %q", time.Since(start), got)
		}
	})
}
