package apiserver_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/rvobserver/rvobserver/observer"
)

func TestDiffOfCaches(t *testing.T) {
	lose := func(s *script, old observer.Claim) {
		s.put("made")
		s.put("updated")
		s.Delete(old)
	}
	lost := []string{"deleted deleted", "made missing", "updated outdated"}
	for name, test := range map[string]struct {
		arrange     func(*script, observer.Claim)
		state       observer.State
		differences []string
	}{
		"healthy":     {lose, observer.StateEqual, nil},
		"lost events": {func(s *script, old observer.Claim) { s.miss(func() { lose(s, old) }) }, diverged, lost},
		"lost events, and no right to get": {func(s *script, old observer.Claim) {
			s.Forbid(forbid("get", "configmaps"))
			s.miss(func() { lose(s, old) })
		}, diverged, lost},
		"stale": {func(s *script, old observer.Claim) {
			s.b.Set(heldConfigMaps)
			lose(s, old)
		}, behind, lost},
		"ahead of etcd": {func(s *script, old observer.Claim) {
			s.put("updated")
			s.Restore(old.Version)
			s.a.Rebuild()
		}, diverged, []string{"updated outdated"}},
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(s *script) {
				s.put("updated")
				test.arrange(s, s.put("deleted"))
				r := serveOnce(s, s.config("configmaps")).Diff(s.Context(), observer.DiffOptions{})
				var differences []string
				for _, d := range r.Differences {
					differences = append(differences, fmt.Sprint(d.Name, " ", d.Kind))
				}
				a, b := r.Scopes[0].Members[0].State, r.Scopes[0].Members[1].State
				if a != observer.StateEqual || b != test.state || !slices.Equal(differences, test.differences) {
					s.Errorf("got %s, %s and %q: %s", a, b, differences, r.Message)
				}
			})
		})
	}
}

func TestListsThatMayGoToEtcdHavePages(t *testing.T) {
	scripted(t, func(s *script) {
		for i := range 501 {
			s.put(fmt.Sprint(i))
		}
		s.b.Set(faults{NoPull: true})
		s.putSecret()
		cfg, pages := counting(s.config("configmaps"), s.b.Addr, func(req *http.Request) bool {
			q := req.URL.Query()
			if forCache := q.Get("resourceVersionMatch") == "NotOlderThan"; isFullList(req) && forCache == q.Has("limit") {
				s.Errorf("only the lists that are not for the cache need a limit: %s", req.URL)
			}
			return q.Has("continue")
		})
		svc := serveOnce(s, cfg)
		must(s, svc.ask(s, ask(latest("configmaps"))).Err())
		if pages.Load() == 0 {
			s.Error("no second page was read")
		}
		must(s, svc.Diff(s.Context(), observer.DiffOptions{}).Err())
	})
}

func TestDiffOutlastsTheEndOfItsFirstConnections(t *testing.T) {
	scripted(t, func(s *script) {
		cfg := s.config("configmaps")
		cfg.Replicas = cfg.Replicas[:1]
		s.a.Set(faults{GoAways: 6})
		must(s, serveOnce(s, cfg).Diff(s.Context(), observer.DiffOptions{}).Err())
	})
}
