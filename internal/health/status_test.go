package health

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

func TestQuorum(t *testing.T) {
	cutOff := func(f *fakeTier, cut bool, members ...*fakeMember) {
		f.change(func() {
			for _, m := range members {
				m.cutOff = cut
			}
		})
	}
	bubble(t, "leaves out a member cut off from an idle cluster, and follows the settings", func(t *testing.T) {
		f := startFake(t, observer.Etcd, 3, Config{})
		cutOff(f, true, f.members[2])
		pass(7 * time.Second)
		f.want(false, current, current, behind)
		f.wantLag(0, 0, 0, 0)
		f.monitor.Apply(Settings{Quorum: observer.Quorums{Etcd: observer.Majority}})
		f.want(true, current, current, behind)
		f.monitor.Apply(Settings{MaxLag: time.Minute})
		f.want(true, current, current, current)
	})
	bubble(t, "holds through an election, but not when all stay stuck", func(t *testing.T) {
		f := startFake(t, observer.Etcd, 3, Config{})
		cutOff(f, true, f.members...)
		for i := range 100 {
			if i == 40 {
				cutOff(f, false, f.members...)
			}
			pass(100 * time.Millisecond)
			f.want(true, current, current, current)
		}
		cutOff(f, true, f.members...)
		pass(7 * time.Second)
		f.want(false, behind, behind, behind)
	})
	bubble(t, "is never met by members that are stuck from the start", func(t *testing.T) {
		f := newFake(t, observer.Etcd, 2, Config{})
		cutOff(f, true, f.members[1])
		f.run()
		pass(time.Second)
		f.want(false, current, pending)
		pass(2 * time.Second)
		f.want(false, current, behind)
	})
	bubble(t, "is not met by no members", func(t *testing.T) {
		startFake(t, observer.Etcd, 0, Config{}).want(false)
	})
	bubble(t, "counts missing members, and forgets removed ones", func(t *testing.T) {
		f := startFake(t, observer.Etcd, 4, Config{MinMembers: map[observer.TierName]int{observer.Etcd: 3}})
		f.stop(f.members[3])
		f.change(func() { f.members = f.members[:3] })
		f.want(true, current, current, current)
		f.change(func() { f.members = f.members[:1] })
		f.want(false, current, unreachable, unreachable)
	})
	bubble(t, "gives two addresses of a member one vote", func(t *testing.T) {
		f := startFake(t, observer.APIServer, 2, Config{Settings: Settings{Quorum: observer.Quorums{APIServer: 2}}})
		f.change(func() { f.members[0].Member.ID, f.members[1].Member.ID = "a", "a" })
		f.want(false, current, observer.StateDuplicate)
	})
	bubble(t, "is not lost while a caller's resource is being connected", func(t *testing.T) {
		f := startFake(t, observer.APIServer, 1, Config{})
		asked := &fakeMember{FeedStatus: tier.FeedStatus{FeedID: f.members[0].FeedID, Member: f.members[0].Member}}
		asked.Resource = "widgets.example.com"
		f.change(func() { f.members = append(f.members, asked) })
		f.want(true, current)
		f.change(func() { asked.Tried = true })
		f.want(false, current)
	})
}

func TestSurvey(t *testing.T) {
	bubble(t, "returns at once when all is well, and writes nothing", func(t *testing.T) {
		f := newFake(t, observer.Etcd, 3, Config{Settings: Settings{CanaryInterval: time.Second}})
		start := time.Now()
		if status := f.monitor.Survey(t.Context(), SurveyOptions{}); !status.Healthy || time.Since(start) > 0 || f.canaries > 0 {
			t.Errorf("after %v and %d writes: %+v", time.Since(start), f.canaries, status)
		}
	})
	bubble(t, "names a held member by the timeout", func(t *testing.T) {
		f := newFake(t, observer.Etcd, 2, Config{Settings: Settings{Timeout: time.Second}})
		f.members[1].held = true
		f.write()
		f.monitor.Survey(t.Context(), SurveyOptions{})
		f.want(false, current, behind)
		f.wantLag(0, 0, 1)
	})
	bubble(t, "calls a member that never answers unreachable", func(t *testing.T) {
		f := newFake(t, observer.Etcd, 2, Config{Settings: Settings{Timeout: time.Second}})
		f.members[1].Tried, f.members[1].Up = false, false
		if m := f.monitor.Survey(t.Context(), SurveyOptions{}).Tiers[0].Members[1]; m.State != observer.StateUnreachable || m.Message != "no answer by the deadline" {
			t.Errorf("got %+v", m)
		}
	})
}

func TestStatus(t *testing.T) {
	bubble(t, "has this JSON", func(t *testing.T) {
		f := startFake(t, observer.Etcd, 1, Config{Cluster: "default"})
		status := f.monitor.Status()
		status.Time, status.Tiers[0].Members[0].LastHeard = status.Time.UTC(), status.Time.UTC()
		got, err := json.Marshal(status)
		want := `{"cluster":"default","time":"2000-01-01T00:00:01Z","healthy":true,"maxLagSeconds":5,"lagStepSeconds":2,` +
			`"tiers":[{"tier":"etcd","healthy":true,"current":1,"required":1,"total":1,"spare":0,"divergedRevisions":0,"members":[` +
			`{"name":"m0","endpoint":"https://member0","voting":true,"state":"current","up":true,"resourceVersion":"10",` +
			`"lagSeconds":0,"recentLagSeconds":[0],"lastHeard":"2000-01-01T00:00:01Z"}]}],"failedChecks":[],"divergences":[]}`
		if diff := cmp.Diff(want, string(got)); err != nil || diff != "" {
			t.Error(err, diff)
		}
	})
	bubble(t, "has names that are unique and valid", func(t *testing.T) {
		f := startFake(t, observer.Etcd, 0, Config{})
		for _, name := range []string{"m", "m", "m #2", "\xff", "\xfe"} {
			f.join(name, "")
		}
		var got []string
		for _, m := range f.monitor.Status().Tiers[0].Members {
			got = append(got, m.Name)
		}
		if want := []string{"m", "m #2", "m #2 #2", "\uFFFD", "\uFFFD #2"}; !slices.Equal(got, want) {
			t.Errorf("names %q, want %q", got, want)
		}
	})
	bubble(t, "keeps recent failed checks without the caller's text", func(t *testing.T) {
		f := startFake(t, observer.Etcd, 2, Config{})
		f.change(func() { f.members[1].cutOff = true })
		item := f.standing(observer.Claim{}, 10)
		item.ResourceVersion, item.Key, item.Name = "10", "MARKED", "MARKED"
		item = item.Because(cause.New("m1 lacks %s", cause.Private("MARKED")))
		for range 2 * recent {
			f.monitor.Record(observer.Report{Verdict: observer.VerdictUnavailable, Message: "MARKED", ResourceVersion: "MARKED"})
		}
		f.monitor.Record(observer.Report{Verdict: item.Verdict, Message: "MARKED", Items: []observer.Report{{OK: true}, item}})
		f.monitor.Record(observer.Report{Verdict: observer.VerdictInvalid, Message: "MARKED"})
		f.monitor.Record(observer.Report{OK: true, Verdict: observer.VerdictObserved})

		status := f.monitor.Status()
		if text, err := json.Marshal(status); err != nil || strings.Contains(string(text), "MARKED") {
			t.Errorf("the status quotes the caller: %s %v", text, err)
		}
		if got := status.FailedChecks; len(got) != recent || got[0].ResourceVersion != "10" || !strings.Contains(got[0].Message, "m1 lacks (withheld)") {
			t.Errorf("%d failed checks, the newest %+v", len(got), got[0])
		}
	})
}
