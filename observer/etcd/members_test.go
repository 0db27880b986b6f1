package etcd_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/etcd"
)

func linkTo(t *testing.T, m *sandbox.Member) *link.Link {
	t.Helper()
	l, err := link.New(m.Addr)
	sandboxtest.Must(t, err)
	t.Cleanup(l.Close)
	return l
}

func (all ways) awaitFeeds(t *testing.T, want func([]tier.FeedStatus) bool) {
	t.Helper()
	for _, g := range all {
		sandboxtest.Eventually(t, func() error {
			if feeds := g.tier.Feeds(); !want(feeds) {
				return fmt.Errorf("%s: %+v", g.name, feeds)
			}
			return nil
		})
	}
}

func TestMembershipIsFollowed(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	all := openWays(t, etcd.Config{Endpoints: c.Endpoints()[:1]})

	unstarted, err := c.AddVoter(t.Context())
	sandboxtest.Must(t, err)
	all.expect(t, latest(), timeout, "3 of 4", "has not started")
	revision := sandboxtest.Put(t, c, "/app/a", "1")
	all.expect(t, written(revision), timeout, "3 of 4")
	sandboxtest.Must(t, c.Remove(t.Context(), unstarted))
	all.expect(t, written(revision), observed, "3 of 3")

	learner, err := c.AddLearner(t.Context())
	sandboxtest.Must(t, err)
	sandboxtest.Must(t, learner.Start(t.Context()))
	all.awaitFeeds(t, func(feeds []tier.FeedStatus) bool { return len(feeds) == 4 && feeds[3].Up && !feeds[3].Member.Voting })
	q := at(revision, write, "/app/a")
	q.WaitAll = true
	if m := all[0].expect(t, q, observed, "3 of 3").Tiers[0].Members[3]; m.Voting || m.State != observer.StateObserved {
		t.Errorf("the learner is %+v", m)
	}
	open(t, etcd.Config{Endpoints: []string{learner.ClientURL}}).expect(t, q, unavailable, "learner")
	learner.Hold()
	revision = sandboxtest.Put(t, c, "/app/a", "2")
	all.expect(t, written(revision), observed, "3 of 3")
	all.expect(t, latest(), observed, "3 of 3")
	learner.Release()

	sandboxtest.Must(t, c.Promote(t.Context(), learner))
	all.expect(t, latest(), observed, "4 of 4")
	all.expect(t, written(revision), observed, "4 of 4")
}

func TestOneVotePerMember(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{})
	revision := sandboxtest.Put(t, c, "/app/a", "1")
	alias := linkTo(t, c.Member(0))

	t.Run("an alias", func(t *testing.T) {
		endpoints := []string{alias.URL(), c.Member(0).Addr}
		fixed := open(t, etcd.Config{Endpoints: endpoints, Fixed: true})
		fixed.expect(t, written(revision), unavailable, "1 of 2", "duplicate")
		found := ways{open(t, etcd.Config{Endpoints: endpoints})}
		found.awaitFeeds(t, func(feeds []tier.FeedStatus) bool { return len(feeds) == 3 && feeds[0].Endpoint == alias.URL() })
		if members := found[0].expect(t, written(revision), observed, "3 of 3").Tiers[0].Members; len(members) != 4 || members[3].State != observer.StateDuplicate {
			t.Errorf("got %+v", members)
		}
	})
	t.Run("some of the members", func(t *testing.T) {
		g := open(t, etcd.Config{Endpoints: c.Endpoints()[:2], Fixed: true})
		g.expect(t, written(revision), observed, "2 of 2")
		q := observer.Question{Claim: observer.Claim{Latest: true}, Stopping: []string{"m0"}}
		if r := g.expect(t, q, unavailable, " of 2 etcd members"); r.Tiers[0].Required != 2 {
			t.Errorf("got %+v", r)
		}
	})
	t.Run("another cluster", func(t *testing.T) {
		other := sandboxtest.Start(t, sandbox.Options{Names: []string{"stranger"}})
		sandboxtest.Put(t, other, "/app/a", "1")
		for _, fixed := range []bool{false, true} {
			g := ways{open(t, etcd.Config{Endpoints: append(c.Endpoints(), other.Endpoints()...), Fixed: fixed})}
			g.awaitFeeds(t, func([]tier.FeedStatus) bool { return g[0].tier.Tried() })
			g.expect(t, written(revision), diverged, "of cluster")
		}
		overridden := open(t, etcd.Config{Endpoints: c.Endpoints(), Overrides: []string{"/events#" + other.Endpoints()[0]}})
		overridden.expect(t, latest(), observed, "3 of 3", "only the main etcd was asked")
		overridden.expect(t, observer.Question{Claim: observer.Claim{Latest: true, Resource: "events"}, Tier: observer.Etcd}, observed, "1 of 1")

		q := written(revision)
		q.ClusterID = other.ID
		open(t, etcd.Config{Endpoints: c.Endpoints()}).expect(t, q, observer.VerdictInvalid, "came from etcd cluster")
	})
	t.Run("a member gone silent", func(t *testing.T) {
		all := openWays(t, etcd.Config{Endpoints: []string{alias.URL()}})
		all.expect(t, written(revision), observed)
		alias.Hold()
		defer alias.Release()
		all.awaitFeeds(t, func(feeds []tier.FeedStatus) bool { return !feeds[0].Up })
		all.expect(t, written(revision), timeout, "2 of 3", "m0 is unreachable")
	})
	t.Run("impostors", func(t *testing.T) {
		kine, stop, err := sandbox.StartKine()
		sandboxtest.Must(t, err)
		defer stop()
		open(t, etcd.Config{Endpoints: []string{kine}, Fixed: true}).expect(t, written(sandbox.KineRevision), unavailable, "kine")
		for _, behind := range [][]*sandbox.Member{c.Members(), c.Members()[:1]} {
			proxy, err := c.GRPCProxy(behind...)
			sandboxtest.Must(t, err)
			open(t, etcd.Config{Endpoints: []string{proxy}, Fixed: true, Direct: true}).expect(t, at(revision, write, "/app/a"), unavailable, "grpc-proxy")
		}
		open(t, etcd.Config{Endpoints: []string{"https://" + c.Member(0).Addr}}).expect(t, latest(), unavailable, "does not speak TLS")
	})
	t.Run("an alarm", func(t *testing.T) {
		g := open(t, etcd.Config{Endpoints: c.Endpoints(), Direct: true})
		q := observer.Question{Claim: observer.Claim{Latest: true}, Stopping: []string{c.Member(1).HexID()}}
		g.expect(t, q, observed, "(2 needed)")
		sandboxtest.Must(t, c.RaiseAlarm(t.Context(), c.Member(0), sandbox.NoSpace))
		g.expect(t, q, unavailable, "NOSPACE")
	})
}

func TestTLS(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{TLS: true, Size: 1})
	other := sandboxtest.Start(t, sandbox.Options{TLS: true, Size: 1})
	good := etcd.TLSFiles{CA: c.CA.File, Cert: c.Root.Cert.CertFile, Key: c.Root.Cert.KeyFile}
	open(t, etcd.Config{Endpoints: []string{c.Member(0).Addr}, TLS: good.Load}).expect(t, latest(), observed)
	for phrase, files := range map[string]etcd.TLSFiles{
		"check --cacert":        {CA: other.CA.File, Cert: good.Cert, Key: good.Key},
		"with --cert and --key": {CA: good.CA},
		"that it trusts":        {CA: good.CA, Cert: other.Root.Cert.CertFile, Key: other.Root.Cert.KeyFile},
	} {
		open(t, etcd.Config{Endpoints: c.Endpoints(), TLS: files.Load}).expect(t, latest(), unavailable, phrase)
	}
	open(t, etcd.Config{Endpoints: []string{c.Member(0).Addr}}).expect(t, latest(), unavailable, "speaks TLS")
}

func TestPasswords(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{Auth: true})
	as := func(user sandbox.User, prefix string) gate {
		return open(t, etcd.Config{Endpoints: c.Endpoints()[:1], Username: user.Name, Password: user.Password, WatchPrefix: prefix})
	}
	revision := sandboxtest.Put(t, c, "/app/a", "1")
	outside := sandboxtest.Put(t, c, "/other/a", "1")

	as(sandbox.User{}, "").expect(t, latest(), unavailable, "give --user")
	as(sandbox.User{Name: c.Root.Name, Password: "wrong"}, "").expect(t, latest(), unavailable, "wrong user name or password")

	limited := as(c.Limited, "")
	limited.expect(t, at(revision, write, "/app/a"), observed)
	limited.expect(t, observer.Question{Claim: observer.Claim{Latest: true, Key: "/app/a"}}, observed)
	limited.expect(t, written(revision), unavailable, "--watch-prefix")
	limited.expect(t, at(outside, write, "/other/a"), unavailable, "read on that key")

	narrow := as(c.Limited, sandbox.LimitedPrefix)
	narrow.expect(t, written(revision), observed)
	narrow.expect(t, written(outside), expired, "--watch-prefix")
	stop := keepWriting(t, c, "/other/")
	narrow.expect(t, observer.Question{Claim: observer.Claim{Latest: true}, Stopping: []string{"m0"}}, observed)
	stop()

	root := as(c.Root, "")
	claim, tidy, err := root.tier.Canary(t.Context(), "/canary/")
	sandboxtest.Must(t, err)
	sandboxtest.Must(t, c.Member(1).Restart(t.Context()))
	root.expect(t, observer.Question{Claim: claim}, observed, "3 of 3")
	tidy(t.Context())
	if _, _, err := limited.tier.Canary(t.Context(), "/canary/"); err == nil || !strings.Contains(err.Error(), "denied") {
		t.Errorf("a canary without rights: %v", err)
	}
}

func TestBadSettings(t *testing.T) {
	for phrase, cfg := range map[string]etcd.Config{
		"no etcd endpoint":   {},
		"want host:port":     {Endpoints: []string{"etcd.example"}},
		"is not an endpoint": {Endpoints: []string{"ftp://127.0.0.1:1"}},
		"use --user":         {Endpoints: []string{"http://root:secret@127.0.0.1:1"}},
		"group/resource#":    {Endpoints: []string{"127.0.0.1:1"}, Overrides: []string{"events=127.0.0.1:2"}},
		"for each resource":  {Endpoints: []string{"127.0.0.1:1"}, Overrides: []string{"apps/*#127.0.0.1:2"}},
		"go together":        {Endpoints: []string{"127.0.0.1:1"}, TLS: etcd.TLSFiles{Key: "/app/a"}.Load},
	} {
		if _, err := etcd.New(cfg); err == nil || !strings.Contains(err.Error(), phrase) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q", err, phrase)
		}
	}
}
