package apiserver_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/apiserver"
)

// restoreAndCatchUp leaves no moment at which an audit could find a cache ahead.
func (s *script) restoreAndCatchUp(kept observer.Claim) {
	s.Restore(kept.Version)
	for range 10 {
		s.putSecret()
	}
}

func (g gate) keepAsking(s *script, c observer.Claim, lasts time.Duration) {
	for start := time.Now(); time.Since(start) < lasts; time.Sleep(100 * time.Millisecond) {
		g.ask(s, ask(c))
	}
}

// readsOf counts b's reads from etcd of a ConfigMap as of a version.
func (s *script) readsOf(name string) (apiserver.Config, *atomic.Int64) {
	return counting(s.config("configmaps"), s.b.Addr, func(req *http.Request) bool {
		q := req.URL.Query()
		return q.Get("resourceVersionMatch") == "Exact" && strings.HasSuffix(q.Get("fieldSelector"), "="+name)
	})
}

func TestARestoreThatNoAuditSees(t *testing.T) {
	for name, test := range map[string]func(s *script, restore func(kept observer.Claim), want observer.Verdict){
		"before the service began": func(s *script, restore func(observer.Claim), want observer.Verdict) {
			kept, lost := s.put("kept"), s.put("lost")
			restore(kept)
			s.gate(s.config("configmaps")).want(ask(lost), want, "")
		},
		"while its resource was not audited": func(s *script, restore func(observer.Claim), want observer.Verdict) {
			g := s.idle(s.config("configmaps", "secrets"))
			kept, lost := s.put("kept"), s.put("lost")
			s.putSecret() // The shared audit now goes to Secrets.
			time.Sleep(time.Second)
			restore(kept)
			must(s, g.ask(s, ask(kept)).Err()) // Its audits are fresh again.
			g.wantServed(ask(lost), want, "")
		},
		"between two audits, and writes go on": func(s *script, restore func(observer.Claim), want observer.Verdict) {
			g := s.gate(s.config("configmaps"))
			kept, lost := s.put("kept"), s.put("lost")
			g.passes(lost)
			time.Sleep(1100 * time.Millisecond)
			restore(kept)
			s.put("new")
			time.Sleep(2100 * time.Millisecond)
			g.wantServed(ask(lost), want, "")
		},
		"while it is asked about all the time": func(s *script, restore func(observer.Claim), want observer.Verdict) {
			g := s.gate(s.config("configmaps"))
			kept, lost := s.put("kept"), s.put("lost")
			g.keepAsking(s, lost, 3*time.Second)
			restore(kept)
			g.keepAsking(s, lost, 1100*time.Millisecond)
			g.wantServed(ask(lost), want, "")
		},
		"after it was confirmed, with no event since": func(s *script, restore func(observer.Claim), want observer.Verdict) {
			kept, lost := s.put("kept"), s.put("lost")
			g := s.gate(s.config("configmaps"))
			g.keepAsking(s, lost, 3*time.Second)
			restore(kept)
			g.keepAsking(s, lost, 1100*time.Millisecond)
			g.wantServed(ask(lost), want, "")
		},
		"and nobody asks about a version": func(s *script, restore func(observer.Claim), want observer.Verdict) {
			g := s.gate(s.config("configmaps"))
			kept := s.put("kept")
			s.put("lost")
			time.Sleep(time.Second)
			restore(kept)
			time.Sleep(11 * time.Second)
			g.wantServed(ask(latest("configmaps")), want, "")
		},
		"while a printed object waits": func(s *script, restore func(observer.Claim), want observer.Verdict) {
			kept, lost := s.put("kept"), s.put("lost")
			lost.Printed = true
			s.b.Set(faults{Down: true})
			time.AfterFunc(5*time.Second, func() {
				restore(kept)
				s.b.Set(faults{})
			})
			must(s, differs(serveOnce(s, s.config()).ask(s, ask(lost)), want, "", nil))
		},
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(s *script) { test(s, s.restoreAndCatchUp, observer.VerdictDiverged) })
		})
		t.Run(name+", without it", func(t *testing.T) {
			scripted(t, func(s *script) { test(s, func(observer.Claim) { s.putSecret() }, yes) })
		})
	}
}

func TestAWriteIsConfirmedInEtcdOnlyIfNeedBe(t *testing.T) {
	scripted(t, func(s *script) {
		old := s.put("old")
		cfg, reads := s.readsOf("old")
		g := s.gate(cfg)
		printed := old
		printed.Printed = true
		if g.passes(printed); reads.Load() != 0 {
			s.Errorf("%d more reads of an object that was just read", reads.Load())
		}
		for range 3 {
			must(s, g.ask(s, ask(old)).Err())
		}
		if reads.Load() != 1 {
			s.Errorf("%d reads for a write from before the watch, want 1", reads.Load())
		}
		write := s.put("new")
		time.Sleep(10 * time.Millisecond)
		ended, end := context.WithCancel(s.Context())
		end()
		must(s, g.Observe(ended, ask(write)).Err())
	})
}

func TestTheLastEventIsSeldomReadAgain(t *testing.T) {
	scripted(t, func(s *script) {
		cfg, reads := s.readsOf("last")
		g := s.gate(cfg)
		last := s.put("last")
		if time.Sleep(25 * time.Second); reads.Load() > 3 {
			s.Errorf("%d reads in 25 s with no question", reads.Load())
		}
		reads.Store(0)
		if g.keepAsking(s, latest("configmaps"), 5*time.Second); reads.Load() > 1 {
			s.Errorf("%d reads in 5 s of questions about latest", reads.Load())
		}
		reads.Store(0)
		if g.keepAsking(s, last, 5*time.Second); reads.Load() > 7 {
			s.Errorf("%d reads in 5 s of questions about that write", reads.Load())
		}
	})
}
