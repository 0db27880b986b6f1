package httpapi

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/rvobserver/rvobserver/observer"
)

// levelMember has every write, and says so from memory.
type levelMember struct{ id observer.Identity }

func (m *levelMember) Describe() observer.Identity                                    { return m.id }
func (*levelMember) Observe(context.Context, observer.Claim, func(observer.Evidence)) {}

func (*levelMember) Recall(c observer.Claim) (observer.Evidence, bool) {
	return observer.Evidence{State: observer.StateObserved, Basis: observer.ByEvent, Event: observer.Modified, Position: c.Version}, true
}

type levelTier []observer.Member

func (levelTier) Name() observer.TierName { return observer.Etcd }

func (t levelTier) Members(observer.Question) (observer.Roster, error) {
	return observer.Roster{Members: t}, nil
}

type statusOnly struct {
	header http.Header
	status int
}

func (w *statusOnly) Header() http.Header          { return w.header }
func (w *statusOnly) WriteHeader(status int)       { w.status = status }
func (*statusOnly) Write(body []byte) (int, error) { return len(body), nil }

// BenchmarkHandler measures what the gate adds to net/http for an answer from memory.
func BenchmarkHandler(b *testing.B) {
	var tier levelTier
	for _, name := range []string{"m0", "m1", "m2"} {
		tier = append(tier, &levelMember{observer.Identity{Name: name, ID: "8e9e05c5216469" + name, Endpoint: "http://127.0.0.1:2379", Voting: true}})
	}
	o, err := observer.New(observer.Config{Tiers: []observer.Tier{tier}})
	if err != nil {
		b.Fatal(err)
	}
	state := &State{Clusters: map[string]Cluster{DefaultCluster: {Observer: o}}}
	s, err := New(Config{State: func() *State { return state }})
	if err != nil {
		b.Fatal(err)
	}
	s.localOnly = true
	r := httptest.NewRequest(http.MethodGet, "http://127.0.0.1:8379/v1/observe?resourceVersion=123456", nil)
	w := &statusOnly{header: http.Header{}}
	b.ReportAllocs()
	for b.Loop() {
		if s.serveHTTP(w, r); w.status != http.StatusOK {
			b.Fatalf("status %d", w.status)
		}
	}
}
