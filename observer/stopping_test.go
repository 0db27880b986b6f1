package observer_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/lock"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

// hostsOf makes a tier whose members are on the hosts cp0, cp1 and so on. Each letter is one: o is sound,
// d is down, b is behind, w is wrong by its own proof, and c only by the comparison.
func hostsOf(name observer.TierName, letters string) *fakeTier {
	states := map[rune]observer.State{
		'o': observer.StateObserved, 'c': observer.StateObserved,
		'd': observer.StateUnreachable, 'b': observer.StateBehind, 'w': observer.StateDiverged,
	}
	var scripts []script
	for _, letter := range letters {
		scripts = append(scripts, says(states[letter], time.Millisecond))
	}
	t, found := tierOf(name, scripts...), map[string]observer.State{}
	for i, letter := range letters {
		m := t.roster.Members[i].(fakeMember)
		m.Name, m.Endpoint = fmt.Sprint(name, i), fmt.Sprintf("https://cp%d:%d", i, len(name))
		if t.roster.Members[i] = m; letter == 'c' {
			found[m.Name] = observer.StateDiverged
		}
	}
	t.compare = func(context.Context, observer.DiffOptions) tier.Comparison {
		time.Sleep(2 * time.Second) // longer than a no waits for more
		return t.found(found)
	}
	return t
}

func askToStop(t *testing.T, name string, tiers ...observer.Tier) (_ observer.Report, took time.Duration) {
	start, q := time.Now(), observer.Question{Claim: observer.Claim{Latest: true}, Stopping: []string{name}, Timeout: time.Minute}
	return observerOf(t, tiers...).Observe(t.Context(), q), time.Since(start)
}

func TestARepairIsNotBlocked(t *testing.T) {
	const yes, diverged, timeout = observer.VerdictObserved, observer.VerdictDiverged, observer.VerdictTimeout
	for _, tc := range []struct {
		etcd, replicas, stopping string
		want                     observer.Verdict
	}{
		{"ooo", "wwo", "cp0", yes},
		{"ooo", "cco", "cp0", yes},
		{"ooo", "cwo", "cp0", yes},
		{"ooo", "ccc", "cp0", yes},
		{"ooo", "ww", "cp0", yes},
		{"ooo", "ddo", "cp0", yes},
		{"ooo", "bbo", "cp0", yes},
		{"ooo", "cdo", "cp0", yes},
		{"ddooo", "ddo", "cp0", yes},
		{"ccooo", "ooo", "cp0", yes},
		{"odo", "woo", "cp0:9", yes},

		{"ooo", "owo", "cp0", diverged},
		{"ooo", "oco", "cp0", diverged},
		{"ooo", "ow", "cp0", diverged},
		{"ooo", "dw", "cp0", diverged},
		{"ooo", "odo", "cp0", timeout},
		{"ooo", "wd", "cp0", observer.VerdictUnavailable},
		{"odo", "woo", "cp0", timeout},
		{"odo", "ooo", "cp0:9", timeout},
		{"odooo", "ooo", "cp0", timeout},
		{"ocooo", "ooo", "cp0", diverged},
		{"ddo", "ooo", "cp0", timeout},
		{"cco", "ooo", "cp0", diverged},
	} {
		synctest.Test(t, func(t *testing.T) {
			r, took := askToStop(t, tc.stopping, hostsOf(observer.Etcd, tc.etcd), hostsOf(observer.APIServer, tc.replicas))
			if r.Verdict != tc.want || (tc.want == yes || tc.want == diverged) && took > 25*time.Second {
				t.Errorf("%+v: got %s after %v: %s", tc, r.Verdict, took, r.Message)
			}
		})
	}
}

func TestAReplicaGoesWithItsEtcdMembers(t *testing.T) {
	all := func(urls ...string) (w tier.Wiring) {
		for i := range 2 {
			w.EtcdServers = append(w.EtcdServers, tier.EtcdServers{Replica: fmt.Sprint("cp", i), URLs: urls})
		}
		return w
	}
	for name, tc := range map[string]struct {
		replicas, stopping string
		wiring             tier.Wiring
		unread             error
		want               string
	}{
		"all use that member":   {"oo", "cp2", all("https://cp2:4"), nil, "do not stop etcd2; "},
		"all use another too":   {"oo", "cp2", all("https://cp2:4", "https://cp1:4"), nil, "safe to stop etcd2; "},
		"the only one is local": {"o", "https://cp0:4", tier.Wiring{}, nil, "do not stop etcd0; "},
		"it fails already":      {"bo", "https://cp0:4", tier.Wiring{}, nil, "safe to stop etcd0; "},
		"it cannot be read":     {"oo", "cp2", tier.Wiring{}, errors.New("silence"), "do not stop etcd2; "},
	} {
		synctest.Test(t, func(t *testing.T) {
			replicas := hostsOf(observer.APIServer, tc.replicas)
			replicas.wiring, replicas.wiringErr = tc.wiring, tc.unread
			if r, _ := askToStop(t, tc.stopping, hostsOf(observer.Etcd, "ooo"), replicas); !strings.HasPrefix(r.Message, tc.want) {
				t.Errorf("%s: got %s, want %q", name, r.Message, tc.want)
			}
		})
	}
}

// The members are listed anew after their comparison, at 2 s. Another host's lock holds the question until 10 s.
func TestAReplicaThatRestartsIsAskedForItsEtcdMembersAgain(t *testing.T) {
	using := func(url string) tier.Wiring {
		return tier.Wiring{EtcdServers: []tier.EtcdServers{{Replica: "cp0", URLs: []string{url}}}}
	}
	wants := map[string]string{"https://cp2:4": "do not stop etcd2; ", "https://cp1:4": "safe to stop etcd2; "}
	for name, tc := range map[string]struct {
		restartAt, readTakes time.Duration
		breaks               bool
	}{
		"before the members are listed anew": {restartAt: time.Second},
		"with a read under way by then":      {restartAt: time.Second, readTakes: 3 * time.Second},
		"later, which ends its connection":   {restartAt: 5 * time.Second, breaks: true},
	} {
		for url, want := range wants {
			synctest.Test(t, func(t *testing.T) {
				etcd, replicas, broken := hostsOf(observer.Etcd, "ooo"), hostsOf(observer.APIServer, "o"), make(chan struct{})
				etcd.lock, replicas.wiring, replicas.wiringTakes = heldFor(1), using("https://cp0:4"), tc.readTakes
				if tc.breaks {
					replicas.wiring.Broken = append(replicas.wiring.Broken, broken)
				}
				time.AfterFunc(tc.restartAt, func() {
					replicas.mu.Lock()
					defer replicas.mu.Unlock()
					replicas.wiring = using(url)
					close(broken)
				})
				time.AfterFunc(10*time.Second, func() {
					etcd.mu.Lock()
					defer etcd.mu.Unlock()
					etcd.lock = tier.StoredLock{}
				})
				if r, _ := askToStop(t, "cp2", etcd, replicas); !strings.HasPrefix(r.Message, want) {
					t.Errorf("%s, to use %s: got %s, want %q", name, url, r.Message, want)
				}
			})
		}
	}
}

func TestAWrongReplicaGoesWithItsEtcdMemberWhileThatIsReadAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		replicas := hostsOf(observer.APIServer, "coo")
		replicas.wiringTakes = 1500 * time.Millisecond // longer than a no waits for more
		if r, _ := askToStop(t, "https://cp0:4", hostsOf(observer.Etcd, "ooo"), replicas); !r.OK {
			t.Error(r.Message)
		}
	})
}

func TestAMemberThatIsDownIsNoWayToEtcd(t *testing.T) {
	for members, safe := range map[string]bool{"ooocd": false, "dooco": true} {
		synctest.Test(t, func(t *testing.T) {
			replicas := hostsOf(observer.APIServer, "o")
			replicas.wiring.EtcdServers = []tier.EtcdServers{{Replica: "cp0", URLs: []string{"https://cp3:4", "https://cp4:4"}}}
			if r, _ := askToStop(t, "cp3", hostsOf(observer.Etcd, members), replicas); r.OK != safe {
				t.Errorf("%s: %s", members, r.Message)
			}
		})
	}
}

func heldFor(member int) tier.StoredLock {
	name := fmt.Sprint("etcd", member)
	r := lock.Record{Format: lock.Format, Host: []string{name}, Members: []lock.Member{{Tier: tier.Etcd, Name: name}}}
	return tier.StoredLock{Record: r.Encode(), Version: 7}
}

func TestStoppingHeedsTheLock(t *testing.T) {
	const yes, timeout = observer.VerdictObserved, observer.VerdictTimeout
	for name, tc := range map[string]struct {
		members string
		// lock is taken a moment into the comparison.
		lock tier.StoredLock
		err  error
		want observer.Verdict
		says string
	}{
		"free":                 {"ooo", tier.StoredLock{}, nil, yes, "safe"},
		"ours":                 {"ooo", heldFor(0), nil, yes, "safe"},
		"another's":            {"ooo", heldFor(1), nil, timeout, "etcd1 holds the lock"},
		"another's, in repair": {"oco", heldFor(1), nil, timeout, "etcd1 holds the lock"},
		"as a Lease":           {"ooo", tier.StoredLock{LeaseExists: true}, nil, timeout, "as the Lease"},
		"unread":               {"ooo", tier.StoredLock{}, cause.Leaderless, timeout, "the lock has yet to be read"},
		"forbidden":            {"ooo", tier.StoredLock{}, cause.GrantKey, yes, "the lock was not read"},
	} {
		synctest.Test(t, func(t *testing.T) {
			etcd := hostsOf(observer.Etcd, tc.members)
			time.AfterFunc(100*time.Millisecond, func() {
				etcd.mu.Lock()
				defer etcd.mu.Unlock()
				etcd.lock, etcd.lockErr = tc.lock, tc.err
			})
			if r, _ := askToStop(t, "cp0", etcd); r.Verdict != tc.want || !strings.Contains(r.Message, tc.says) {
				t.Errorf("%s: got %s: %s", name, r.Verdict, r.Message)
			}
		})
	}
}

func TestAReleaseExcusesOnlyWhomItNames(t *testing.T) {
	for _, tc := range []struct {
		members string
		excused []string
		want    bool
	}{
		{"ooooo", nil, true}, {"odooo", []string{"etcd1", "removed"}, true}, {"odooo", nil, false}, {"ddooo", []string{"etcd1"}, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			q := observer.Question{Claim: observer.Claim{Latest: true}, Lock: observer.Releasing, Stopping: tc.excused, Timeout: time.Minute}
			q.Quorum.Etcd = observer.Majority
			etcd := hostsOf(observer.Etcd, tc.members)
			etcd.lock = heldFor(0)
			if r := observerOf(t, etcd).Observe(t.Context(), q); r.OK != tc.want || strings.Contains(r.Message, "stop") {
				t.Errorf("%+v: got %s: %s", tc, r.Verdict, r.Message)
			}
		})
	}
}
