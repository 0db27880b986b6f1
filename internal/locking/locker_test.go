package locking

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

// troubled reports m1 as silent for ever longer, and m2 as behind at two looks of every three.
type troubled struct{}

func (troubled) Observe(_ context.Context, q observer.Question) observer.Report {
	member := func(name string, state observer.State, why *cause.Cause) (m observer.MemberReport) {
		m.Name, m.Voting, m.State, m.Cause = name, true, state, why
		return m
	}
	time.Sleep(tellEvery / 2)
	for look := 1; look <= 10; look++ {
		members := []observer.MemberReport{member("m1", observer.StateUnreachable, cause.New("silent for %d s", look))}
		if look%3 != 0 {
			members = append(members, member("m2", observer.StateBehind, cause.New("at %d", look)))
		}
		q.Progress(observer.Report{Tiers: []observer.TierReport{{Tier: tier.Etcd, Members: members}}})
		time.Sleep(tellEvery)
	}
	return observer.Report{}
}

func TestAWaitIsToldOnceAndOnlyIfItLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lines []string
		l := &Locker{Observer: troubled{}, Say: func(line cause.Text) { lines = append(lines, line.Words(cause.Command)) }}
		l.ask(t.Context(), observer.Question{})
		if want := []string{"waiting: etcd m1 is unreachable: silent for 3 s"}; !slices.Equal(lines, want) {
			t.Errorf("got %q, want %q", lines, want)
		}
	})
}
