package apiserver_test

import (
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/observer"
)

const otherStore = "uses another etcd than"

func TestEitherRightTestsForOneCluster(t *testing.T) {
	scripted(t, func(s *script) {
		s.Forbid(forbid("get", "namespaces"))
		for _, r := range s.gate(s.config()).passes(s.put("x")) {
			if strings.Contains(r.Message, "not tested") || len(r.Warnings) > 0 {
				t.Errorf("got %q, and the warnings %q", r.Message, r.Warnings)
			}
		}

		s.Forbid(func(_, resource, _ string) bool { return resource == "namespaces" || resource == "leases" })
		g := s.gate(s.config("configmaps"))
		for _, r := range g.passes(s.put("x")) {
			if strings.Count(r.Message, "not tested") != 1 || len(r.Warnings) > 0 {
				t.Errorf("got %q, and the warnings %q", r.Message, r.Warnings)
			}
		}
		r := g.Diff(s.Context(), observer.DiffOptions{Timeout: ample})
		if !r.OK || strings.Count(r.Message, "not tested") != 1 || len(r.Warnings) > 0 {
			t.Errorf("diff says %q, with the warnings %q", r.Message, r.Warnings)
		}
	})
}
