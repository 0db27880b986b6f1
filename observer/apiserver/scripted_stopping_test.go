package apiserver_test

import (
	"slices"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
)

func TestARestartOutdatesTheWiring(t *testing.T) {
	scripted(t, func(s *script) {
		g := s.gate(s.config("configmaps"))
		outdatedBy := func(change func()) bool {
			wiring, err := g.Wiring(s.Context(), nil)
			if err != nil || len(wiring.Heard) != 2 {
				s.Fatalf("got %+v, %v", wiring, err)
			}
			change()
			time.Sleep(ample)
			return slices.ContainsFunc(wiring.Broken, async.Closed)
		}
		if !outdatedBy(s.b.Restart) {
			s.Error("it has outlasted a restart")
		}
		if outdatedBy(func() { s.put("x") }) {
			s.Error("it is outdated without a restart")
		}
	})
}
