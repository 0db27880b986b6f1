package observer_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

func finds(state observer.State, why *cause.Cause) script {
	return func(_ context.Context, _ observer.Claim, report func(tier.Evidence)) {
		report(tier.Evidence{State: state, Cause: why})
	}
}

func TestEachAudienceHasItsWords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		unknown := tierOf(observer.Etcd, finds(observer.StateDenied, cause.Grant(cause.Private("shop"))))
		unknown.roster.Unknown = cause.New("the members are not known")
		replicas := tierOf(observer.APIServer, yes, finds(observer.StateMismatch, cause.IsDelete(42)))
		replicas.roster.Warnings = []*cause.Cause{cause.New("a note")}
		r := observerOf(t, unknown, replicas).Observe(t.Context(), observer.Question{Claim: at42})
		for to, want := range map[cause.Audience]string{
			cause.API: "on etcd, the members are not known; m0: forbidden (403): grant shop; " +
				"m1: version 42 is a delete; to confirm a delete, use --expect delete (expect=delete); version 42 on 1 of 2 replicas; a note",
			cause.Command: "on etcd, the members are not known; m0: forbidden (403): grant shop; " +
				"m1: version 42 is a delete; to confirm a delete, use --expect delete; version 42 on 1 of 2 replicas",
		} {
			if got := r.For(to).Message; got != want {
				t.Errorf("%q:\ngot  %s\nwant %s", to, got, want)
			}
		}
		public := r.For(cause.Public)
		for _, text := range []string{public.Message, public.Tiers[0].Members[0].Message, public.For(cause.API).Tiers[0].Members[0].Message} {
			if strings.Contains(text, "shop") || !strings.Contains(text, "grant") {
				t.Errorf("the public copy says %q", text)
			}
		}
	})
}

func TestAMessageSaysEachThingOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leaderless := func(at versioner.Version) script {
			return func(_ context.Context, _ observer.Claim, report func(tier.Evidence)) {
				report(tier.Evidence{State: observer.StateBehind, Position: at, Cause: cause.Leaderless})
			}
		}
		for want, o := range map[string]*observer.Observer{
			"version 42 on 1 of 1 etcd members and 2 of 2 replicas":               observerOf(t, tierOf(observer.Etcd, yes), tierOf(observer.APIServer, yes, yes)),
			"m1, m2 are behind: has no leader; version 42 on 1 of 3 etcd members": observerOf(t, tierOf(observer.Etcd, yes, leaderless(39), leaderless(40))),
		} {
			if got := o.Observe(t.Context(), observer.Question{Claim: at42}).Message; got != want {
				t.Errorf("got  %s\nwant %s", got, want)
			}
		}
	})
}

func TestEveryMemberThatIsNotObservedHasAReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o, _ := observer.New(observer.Config{
			Tiers:      []observer.Tier{tierOf(observer.Etcd, yes, finds(observer.StateBehind, cause.Leaderless), lags, hangs)},
			MinMembers: map[observer.TierName]int{observer.Etcd: 5},
		})
		var got []string
		for _, m := range o.Observe(t.Context(), observer.Question{Claim: at42}).Tiers[0].Members {
			got = append(got, m.Reason)
		}
		if want := []string{"", "no-leader", "behind", "no-answer", "not-listed"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestWarningsOfItemsAreGivenOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tier := tierOf(observer.Etcd, yes)
		tier.roster.Warnings = []*cause.Cause{cause.New("a note")}
		r := observerOf(t, tier).ObserveItems(t.Context(), observer.Question{}, []observer.Item{{at42}, {at42, latest}})
		if want := []string{"a note"}; !r.OK || !slices.Equal(r.Warnings, want) || len(r.Items[1].Warnings) > 0 {
			t.Errorf("got %+v", r)
		}
	})
}

func TestNoPartOfAQuestionIsIgnoredSilently(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := observerOf(t, tierOf(observer.Etcd, yes), tierOf(observer.APIServer, yes))
		key := observer.Question{Claim: observer.Claim{Version: 42, Key: "k"}, Tier: observer.APIServer}
		expect(t, o.Observe(t.Context(), key), observer.VerdictInvalid, "key: apiservers know no keys")
		uid := observer.Question{Claim: observer.Claim{Version: 42, Resource: "cm", Name: "n", UID: "u"}, Tier: observer.Etcd}
		expect(t, o.Observe(t.Context(), uid), observer.VerdictInvalid, "uid: is known only to apiservers")
	})
}
