package apiserver_test

import (
	"context"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

// The first replica shows the write, and suffers a fault while the question waits for the second.
func TestEvidenceIsWithdrawn(t *testing.T) {
	for name, test := range map[string]struct {
		fault func(s *script)
		// lapse is how long the evidence may outlive the fault.
		lapse   time.Duration
		verdict observer.Verdict
		text    string
		state   observer.State
	}{
		"audit lapses": {func(s *script) { s.a.Set(faults{CutOff: true}) }, 800 * time.Millisecond, timeout, "its etcd does not answer", behind},
		"silent":       {func(s *script) { s.a.Set(faults{Silent: true}) }, 2100 * time.Millisecond, timeout, "", unreachable},
		"down":         {func(s *script) { s.a.Set(faults{Down: true}) }, time.Millisecond, timeout, "", unreachable},
		"restart":      {func(s *script) { s.a.Restart() }, time.Millisecond, observer.VerdictExpired, "", observer.StateExpired},
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(s *script) {
				g := s.gate(s.config("configmaps"))
				s.b.Set(heldConfigMaps)
				write := s.put("x")
				s.put("x")
				meanwhile(func() {
					test.fault(s)
					time.Sleep(test.lapse)
					s.b.Set(faults{})
				}, func() { g.want(ask(write), test.verdict, test.text, test.state, observed) })
			})
		})
	}
}

// A verdict can come before a member has reported a change, so what it reported earlier must notice by itself.
func TestEvidenceIsCheckedAtTheVerdict(t *testing.T) {
	// firstYes leaves nothing running that could report again.
	firstYes := func(s *script, m tier.Member, c observer.Claim) (first tier.Evidence) {
		ctx, cancel := context.WithTimeout(s.Context(), ample)
		defer cancel()
		m.Observe(ctx, c, func(e tier.Evidence) {
			if e.State == observed && ctx.Err() == nil {
				first = e
				cancel()
			}
		})
		if first.Check().State != observed {
			s.Fatalf("%s gave no yes that holds: %+v", m.Describe().Name, first)
		}
		return first
	}
	for name, test := range map[string]struct {
		change func(s *script, askTheOther func())
		want   observer.State
	}{
		"session broken": {func(s *script, _ func()) {
			s.a.Disconnect()
			time.Sleep(100 * time.Millisecond) // A new session is up by then.
		}, unreachable},
		"target risen": {func(s *script, askTheOther func()) {
			s.a.Set(heldConfigMaps)
			s.put("x")
			askTheOther()
		}, behind},
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(s *script) {
				g := s.gate(s.config("configmaps"))
				c, err := g.Tier.Resolve(s.Context(), latest("configmaps"))
				must(s, err)
				roster, err := g.Members(tier.Question{Claim: c})
				must(s, err)
				e := firstYes(s, roster.Members[0], c)
				test.change(s, func() { firstYes(s, roster.Members[1], c) })
				if e = e.Check(); e.State != test.want {
					s.Errorf("got %s %q, want %s", e.State, e.Cause, test.want)
				}
			})
		})
	}
}

// The service has the write in memory, and must not answer from there.
func TestRememberedWriteNeedsALiveReplica(t *testing.T) {
	for name, test := range map[string]struct {
		fault faults
		lapse time.Duration
		text  string
		state observer.State
	}{
		"audit lapses": {faults{CutOff: true}, 800 * time.Millisecond, "its etcd does not answer", behind},
		"silent":       {faults{Silent: true}, 2100 * time.Millisecond, "", unreachable},
		"down":         {faults{Down: true}, time.Millisecond, "connection refused", unreachable},
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(s *script) {
				g := s.gate(s.config("configmaps"))
				write := s.put("x")
				for _, c := range []observer.Claim{write, reached(write)} {
					g.passes(c)
					s.a.Set(test.fault)
					time.Sleep(test.lapse)
					g.want(ask(c), timeout, test.text, test.state, observed)
					g.want(observer.Question{Claim: c, Quorum: observer.Quorums{APIServer: 1}}, yes, "1 of 2")
					s.a.Set(faults{})
					time.Sleep(3 * time.Second) // An audit that was held up is good for longer than the others.
				}
				g.passes(write)
			})
		})
	}
}

// The deadline falls after 2 s of silence, and before the connection is given up.
func TestSilentReplicaIsUnreachableBeforeItsSessionEnds(t *testing.T) {
	scripted(t, func(s *script) {
		g := s.gate(s.config("configmaps"))
		s.b.Set(heldConfigMaps)
		write := s.put("x")
		meanwhile(func() { s.a.Set(faults{Silent: true}) }, func() {
			r := g.ask(s, observer.Question{Claim: write, Timeout: 3500 * time.Millisecond})
			must(s, differs(r, timeout, "has not answered for", []observer.State{unreachable, behind}))
		})
	})
}

func TestCacheAheadAfterARestore(t *testing.T) {
	const restart = "restart this replica"
	// lose has etcd lose a write that the service has seen.
	lose := func(s *script) (*gate, observer.Claim) {
		g := s.gate(s.config("configmaps"))
		kept := s.put("kept")
		s.putSecret()
		lost := s.put("lost")
		g.passes(lost)
		s.Restore(kept.Version)
		time.Sleep(800 * time.Millisecond) // The last audit holds that long.
		return g, lost
	}
	// overtake moves etcd's counter past the lost write, after which audits pass again.
	overtake := func(s *script) observer.Claim {
		s.putSecret()
		s.put("new")
		return s.put("new")
	}
	serviceSays := func(s *script, g *gate, c observer.Claim, states ...observer.State) {
		s.Helper()
		time.Sleep(2 * time.Second)
		must(s, differs(g.ask(s, observer.Question{Claim: c, WaitAll: true}), observer.VerdictDiverged, restart, states))
		for i, f := range g.Feeds() {
			if (f.State == diverged) != (states[i] == diverged) || f.Up == (states[i] == diverged) {
				s.Errorf("the feed of a replica that is %s: %+v", states[i], f)
			}
		}
	}

	for name, test := range map[string]func(*script){
		"every question": func(s *script) {
			g, lost := lose(s)
			for _, c := range []observer.Claim{lost, unnamed(lost), reached(lost), latest("configmaps"), asItStands(lost)} {
				g.want(ask(c), observer.VerdictDiverged, restart, diverged, diverged)
			}
		},
		"while a question waits": func(s *script) {
			g := s.gate(s.config("configmaps"))
			kept := s.put("kept")
			s.b.Set(heldConfigMaps)
			lost := s.put("lost")
			meanwhile(func() { s.Restore(kept.Version) }, func() {
				must(s, differs(g.ask(s, ask(lost)), observer.VerdictDiverged, restart, []observer.State{diverged, behind}))
			})
		},
		"ended by a restart, though the service had seen no event": func(s *script) {
			kept := s.put("kept")
			s.put("lost")
			g := s.gate(s.config("configmaps"))
			s.Restore(kept.Version)
			serviceSays(s, g, kept, diverged, diverged)
			s.a.Restart()
			s.b.Restart()
			write := overtake(s)
			time.Sleep(2 * time.Second)
			g.passes(write)
		},
		"remembered across a reconnect": func(s *script) {
			g, lost := lose(s)
			overtake(s)
			serviceSays(s, g, lost, diverged, diverged)
			s.a.Disconnect()
			s.b.Disconnect()
			serviceSays(s, g, lost, diverged, diverged)
		},
		"cleared by a restart": func(s *script) {
			g, lost := lose(s)
			write := overtake(s)
			s.a.Restart()
			serviceSays(s, g, write, observed, diverged)
			s.b.Restart()
			time.Sleep(time.Second)
			g.passes(write)
			g.want(ask(lost), observer.VerdictMismatch, "as after a restore")
		},
		// The new caches stand as high as the old ones did, and have a history that goes as far back.
		"cleared by a restart before etcd catches up": func(s *script) {
			g, lost := lose(s)
			s.a.Restart()
			s.b.Restart()
			write := overtake(s)
			time.Sleep(2 * time.Second)
			g.passes(write)
			g.want(ask(lost), observer.VerdictMismatch, "")
		},
	} {
		t.Run(name, func(t *testing.T) { scripted(t, test) })
	}
}
