package health

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/observer"
)

func (f *fakeTier) wantCanaries(written, tidied int) {
	f.t.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.canaries != written || f.tidied != tidied {
		f.t.Errorf("%d canaries and %d removals, want %d and %d", f.canaries, f.tidied, written, tidied)
	}
}

func TestCanary(t *testing.T) {
	bubble(t, "is off unless asked for, and follows its interval", func(t *testing.T) {
		f := startFake(t, observer.Etcd, 3, Config{})
		pass(time.Minute)
		f.wantCanaries(0, 0)
		f.monitor.Apply(Settings{CanaryInterval: time.Hour})
		pass(5 * time.Second)
		f.wantCanaries(1, 1)
		f.monitor.Apply(Settings{CanaryInterval: 10 * time.Second})
		pass(25 * time.Second)
		f.wantCanaries(4, 4)
		if c := f.monitor.Status().Canary; !c.OK || !c.LastSuccess.Equal(time.Now()) || time.Since(c.EnabledSince) != 30*time.Second {
			t.Errorf("canary %+v, want a success just now", c)
		}
		f.monitor.Apply(Settings{})
		pass(time.Minute)
		f.wantCanaries(4, 4)
		if c := f.monitor.Status().Canary; c != nil {
			t.Errorf("canary %+v, want none", c)
		}
	})
	bubble(t, "says why it has never passed", func(t *testing.T) {
		f := newFake(t, observer.Etcd, 3, Config{Settings: Settings{CanaryInterval: 10 * time.Second}})
		f.canaryErr, f.members[1].cutOff = errors.New("permission denied"), true
		f.run()
		for _, cause := range []string{"permission denied", "m1: behind"} {
			pass(9 * time.Second)
			if c := f.monitor.Status().Canary; c.OK || !c.LastSuccess.IsZero() || !strings.Contains(c.Message, cause) {
				t.Errorf("canary %+v, want a failure for %q", c, cause)
			}
			f.change(func() { f.canaryErr = nil })
		}
	})
	bubble(t, "tidies up when it is cut short", func(t *testing.T) {
		f := newFake(t, observer.Etcd, 1, Config{})
		f.members[0].cutOff = true
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if r := f.monitor.Canary(ctx, observer.Question{}); r.OK || f.asked[0].Key != DefaultCanaryPrefix {
			t.Errorf("report %+v to %+v", r, f.asked)
		}
		f.wantCanaries(1, 1)
	})
	bubble(t, "writes through apiservers, and asks latest of each resource", func(t *testing.T) {
		f, etcd := newFake(t, observer.APIServer, 2, Config{}), newFake(t, observer.Etcd, 1, Config{})
		r := New(f.monitor.cfg, f, etcd, f).Canary(t.Context(), observer.Question{Claim: observer.Claim{Resource: "secrets"}})
		if !r.OK || len(r.Items) != 3 || r.Items[1].Resource != "configmaps" || r.Items[2].Resource != "secrets" {
			t.Errorf("report %+v", r)
		}
		f.wantCanaries(1, 1)
		etcd.wantCanaries(0, 0)
	})
	bubble(t, "refuses a tier that is not there", func(t *testing.T) {
		f := newFake(t, observer.Etcd, 1, Config{})
		if r := f.monitor.Canary(t.Context(), observer.Question{Tier: observer.APIServer}); r.Verdict != observer.VerdictInvalid {
			t.Errorf("report %+v", r)
		}
		f.wantCanaries(0, 0)
	})
}
