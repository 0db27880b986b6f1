package etcd_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/etcd"
)

// damage maps each key that differs to its kind and the members that have it wrong, as in "altered m2".
type damage map[string]string

func damageIn(r observer.DiffReport) damage {
	found := damage{}
	for _, d := range r.Differences {
		var wrong []string
		for _, side := range d.Sides {
			for _, m := range side.Members {
				if !side.Sound {
					wrong = append(wrong, m.Name)
				}
			}
		}
		found[string(d.Key)] = fmt.Sprint(d.Kind, " ", strings.Join(slices.Sorted(slices.Values(wrong)), ","))
	}
	return found
}

func (g gate) expectDiff(t *testing.T, opts observer.DiffOptions, verdict observer.Verdict, want damage, phrases ...string) observer.DiffReport {
	t.Helper()
	r := g.Diff(t.Context(), opts)
	if diff := cmp.Diff(want, damageIn(r)); r.Verdict != verdict || diff != "" {
		t.Fatalf("got %s, want %s: %s\n%s", r.Verdict, verdict, r.Message, diff)
	}
	for _, phrase := range phrases {
		if said := r.Message + "; " + strings.Join(r.Warnings, "; "); !strings.Contains(said, phrase) {
			t.Errorf("%q is not in: %s", phrase, said)
		}
	}
	return r
}

func openDirect(t *testing.T, c *sandbox.Cluster) gate {
	t.Helper()
	return open(t, etcd.Config{Endpoints: c.Endpoints(), Direct: true})
}

// randomKeys share prefixes of every length, and have the bytes at which ranges begin and end.
func randomKeys(random *rand.Rand, n int) []string {
	keys := map[string]bool{}
	for len(keys) < n {
		var key string
		for range 1 + random.IntN(8) {
			key += []string{"\x00", "\xff", "/", "a", "b", "/registry/pods/", "é"}[random.IntN(7)]
		}
		keys[key] = true
	}
	all := slices.Sorted(maps.Keys(keys))
	random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all
}

// churn writes, deletes and compacts under /busy/ until the test ends, with leases that expire and are revoked.
func churn(t *testing.T, c *sandbox.Cluster) {
	ctx, client := t.Context(), c.Member(0).Client()
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			once, cancel := context.WithTimeout(ctx, time.Second)
			switch key := fmt.Sprint("/busy/", i%7); i % 10 {
			case 0, 1:
				if lease, err := client.Grant(once, 1); err == nil {
					_, _ = client.Put(once, fmt.Sprint("/busy/leased/", i), "v", clientv3.WithLease(lease.ID))
					if i%10 == 0 {
						_, _ = client.Revoke(once, lease.ID)
					}
				}
			case 2, 3:
				_, _ = client.Delete(once, key)
			default:
				if put, err := client.Put(once, key, fmt.Sprint(i)); err == nil && i%50 == 9 {
					_, _ = client.Compact(once, put.Header.Revision)
				}
			}
			cancel()
		}
	})
}

func TestDiffReportsExactlyTheDamage(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			if seed > 0 {
				tools.Long(t)
			}
			random := rand.New(rand.NewPCG(seed, 0))
			c, keys := sandboxtest.Start(t, sandbox.Options{}), randomKeys(random, 640)
			sandboxtest.Fill(t, c, 600, func(i int) (string, string) { return keys[i], strings.Repeat("v", random.IntN(1<<random.IntN(12))) })
			sandboxtest.Put(t, c, "/last", "v")
			held, unused, want := keys[:600], keys[600:], damage{}
			for _, m := range c.Members()[1+seed%2:] {
				sandboxtest.Damage(t, m, func() (err error) {
					for range 5 + random.IntN(15) {
						switch random.IntN(3) {
						case 0:
							want[held[0]], err, held = "altered "+m.Name, errors.Join(err, m.AlterValue(held[0], "other")), held[1:]
						case 1:
							want[held[0]], err, held = "missing "+m.Name, errors.Join(err, m.DropKey(held[0])), held[1:]
						default:
							want[unused[0]], err, unused = "extra "+m.Name, errors.Join(err, m.AddKey(unused[0], "v")), unused[1:]
						}
					}
					return err
				})
			}
			g := openDirect(t, c)
			g.expectDiff(t, observer.DiffOptions{}, observer.VerdictDiverged, want)

			if r := g.Diff(t.Context(), observer.DiffOptions{Limit: 2}); len(r.Differences) != 2 || r.Total != len(want) {
				t.Errorf("with a limit of 2, it lists %d and counts %d of %d", len(r.Differences), r.Total, len(want))
			}
			under := maps.Clone(want)
			maps.DeleteFunc(under, func(key, _ string) bool { return key[0] != keys[0][0] })
			if got := damageIn(g.Diff(t.Context(), observer.DiffOptions{Prefix: keys[0][:1]})); !maps.Equal(got, under) {
				t.Errorf("under %q: got %q, want %q", keys[0][:1], got, under)
			}
			churn(t, c)
			g.expectDiff(t, observer.DiffOptions{}, observer.VerdictDiverged, want)
		})
	}
}

func TestDiffFindsNothingOnABusyCluster(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	sandboxtest.Fill(t, c, 300, func(i int) (string, string) { return fmt.Sprint("/quiet/", i), "v" })
	g := openDirect(t, c)
	if r := g.expectDiff(t, observer.DiffOptions{}, observer.VerdictEqual, damage{}, "3 of 3", "hashes"); !r.OK {
		t.Error("equal is not ok")
	}
	g.expectDiff(t, observer.DiffOptions{Prefix: "/"}, observer.VerdictEqual, damage{}, "300 keys")
	g.expectDiff(t, observer.DiffOptions{Prefix: "/typo/"}, observer.VerdictMismatch, damage{}, "has no key")

	churn(t, c)
	sandboxtest.Follower(t, c).Slow(5 * time.Millisecond)
	// A lease of one second expires after two.
	for i, start := 0, time.Now(); i < 10 || time.Since(start) < 3*time.Second; i++ {
		g.expectDiff(t, observer.DiffOptions{Prefix: []string{"", "/"}[i%2]}, observer.VerdictEqual, damage{})
	}
}

func TestDiffOfOffsetRevisions(t *testing.T) {
	tools.Long(t)
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	lost := sandboxtest.Put(t, c, "/app/kept", "1") + 1
	loser := sandboxtest.LoseWrite(t, c)
	sandboxtest.Fill(t, c, 5, func(i int) (string, string) { return fmt.Sprint("/app/later/", i), "v" })
	g, want := openDirect(t, c), damage{"/app/lost": "missing " + loser.Name}
	g.expectDiff(t, observer.DiffOptions{}, observer.VerdictDiverged, want,
		"in the revisions alone of 5 more", fmt.Sprint("the earliest version that differs is ", lost), "keep clients off "+loser.Name)
	g.expectDiff(t, observer.DiffOptions{Prefix: "/app/kept"}, observer.VerdictEqual, damage{}, loser.Name)

	t.Run("under writes", func(t *testing.T) {
		churn(t, c)
		// The members then answer at moments between which much is written.
		loser.Slow(5 * time.Millisecond)
		defer loser.Release()
		for range 10 {
			g.expectDiff(t, observer.DiffOptions{}, observer.VerdictDiverged, want)
		}
	})
	t.Run("once the key is written again", func(t *testing.T) {
		sandboxtest.Put(t, c, "/app/lost", "2")
		g.expectDiff(t, observer.DiffOptions{}, observer.VerdictDiverged, damage{}, "the values agree")
	})
	t.Run("beside another member's damage", func(t *testing.T) {
		_, err := c.Delete(t.Context(), "/", clientv3.WithPrefix())
		sandboxtest.Must(t, err)
		other := c.Member((slices.Index(c.Members(), loser) + 1) % 3)
		sandboxtest.Damage(t, other, func() error { return other.AddKey("extra", "v") })
		g.expectDiff(t, observer.DiffOptions{}, observer.VerdictDiverged, damage{"extra": "extra " + other.Name})
		for _, m := range g.Diff(t.Context(), observer.DiffOptions{}).Scopes[0].Members {
			if blamed := m.Name == loser.Name || m.Name == other.Name; blamed != (m.State == observer.StateDiverged) {
				t.Errorf("%s is %s", m.Name, m.State)
			}
		}
		sandboxtest.Damage(t, other, func() error { return other.DropKey("extra") })
	})
	t.Run("with no key left", func(t *testing.T) {
		_, err := c.Delete(t.Context(), "/", clientv3.WithPrefix())
		sandboxtest.Must(t, err)
		g.expectDiff(t, observer.DiffOptions{}, observer.VerdictDiverged, damage{}, loser.Name, "lost writes")
	})
}

func TestDiffWithAMemberDown(t *testing.T) {
	t.Parallel()
	tools.Long(t)
	c := sandboxtest.Start(t, sandbox.Options{})
	sandboxtest.Put(t, c, "/app/flag", "on")
	sandboxtest.Put(t, c, "/app/other", "1")
	m := c.Member(1)
	sandboxtest.Damage(t, m, func() error { return m.AlterValue("/app/flag", "no") })
	sandboxtest.Must(t, c.MoveLeader(t.Context(), c.Member(0)))
	c.Member(2).Stop()
	g, timeout := openDirect(t, c), 9*time.Second
	g.expectDiff(t, observer.DiffOptions{Timeout: timeout}, observer.VerdictDiverged, damage{"/app/flag": "tied m0,m1"}, "no side has a majority", "m2")
	g.expectDiff(t, observer.DiffOptions{Timeout: timeout, Prefix: "/app/other"}, observer.VerdictTimeout, damage{}, "2 of 3", "m2")
}

func TestDiffOfALearner(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{Size: 1})
	learner, err := c.AddLearner(t.Context())
	sandboxtest.Must(t, err)
	sandboxtest.Must(t, learner.Start(t.Context()))
	sandboxtest.Must(t, learner.WaitRevision(t.Context(), sandboxtest.Put(t, c, "/app/flag", "on")))
	openDirect(t, c).expectDiff(t, observer.DiffOptions{}, observer.VerdictEqual, damage{}, "1 of 1 members and 1 learner")

	sandboxtest.Damage(t, learner, func() error { return learner.AlterValue("/app/flag", "no") })
	openDirect(t, c).expectDiff(t, observer.DiffOptions{}, observer.VerdictDiverged, damage{"/app/flag": "altered " + learner.Name})
}

func TestDiffByAUserOfOnePrefix(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{Auth: true})
	sandboxtest.Put(t, c, sandbox.LimitedPrefix+"flag", "on")
	cfg := etcd.Config{Endpoints: c.Endpoints(), Direct: true, Username: c.Limited.Name, Password: c.Limited.Password}
	open(t, cfg).expectDiff(t, observer.DiffOptions{}, observer.VerdictUnavailable, damage{}, "permission denied", "--prefix")
	open(t, cfg).expectDiff(t, observer.DiffOptions{Prefix: sandbox.LimitedPrefix}, observer.VerdictEqual, damage{}, "3 of 3", "1 key")
	cfg.WatchPrefix = sandbox.LimitedPrefix
	open(t, cfg).expectDiff(t, observer.DiffOptions{}, observer.VerdictEqual, damage{}, "only the keys under --watch-prefix")
}

func TestDiffOfLargeValuesAfterSmallOnes(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{Size: 2})
	sandboxtest.Fill(t, c, 40, func(i int) (string, string) { return fmt.Sprint("/a/", i), "v" })
	for i := range 10 {
		sandboxtest.Put(t, c, fmt.Sprint("/b/", i), strings.Repeat("v", 1<<20))
	}
	g := openDirect(t, c)
	g.expectDiff(t, observer.DiffOptions{Prefix: "/"}, observer.VerdictEqual, damage{}, "50 keys")

	// At this rate the first large page takes far longer than the timeout to pay for.
	slow := g.Diff(t.Context(), observer.DiffOptions{Prefix: "/b/", Rate: 1000, Timeout: 2 * time.Second})
	if slow.OK || slow.Scopes[0].Finished {
		t.Errorf("a comparison that ran out of time: %+v", slow)
	}
}
