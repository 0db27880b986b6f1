package judge_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/test/campaign/judge"
)

const (
	key, object = "/key", "/object"
	cm, widgets = "configmaps", "widgets"
	asked       = 100 * time.Second
	ms          = time.Millisecond
)

// at is a short span, relative to the question.
func at(offset time.Duration) judge.Span {
	return judge.Span{Start: asked + offset, End: asked + offset + ms}
}

func around() judge.Span { return judge.Span{Start: asked - time.Second, End: asked + time.Minute} }

// A scene is a history with one question. It starts as a sound yes: the key was written
// at 10 and an object at 11, and three members and a replica show both just after.
type scene struct {
	judge.History
	q judge.Question
	// m2 and replica are those two's reads.
	m2, replica judge.Read
}

func rule(edits ...func(*scene)) judge.Ruling {
	s := scene{q: judge.Question{
		Span: at(0), Verdict: judge.Observed, Counted: []string{"m0", "m1", "m2"},
		Claim: judge.Claim{Version: 10, Expect: judge.ExpectWrite, Key: key, Tier: judge.Etcd, Timeout: judge.Patient},
	}}
	s.Resources = []string{cm, widgets}
	s.Writes = []judge.Write{
		{Span: at(-20 * time.Second), Key: key, Version: 10, Value: 7},
		{Span: at(-19 * time.Second), Key: object, Version: 11, Resource: cm, UID: "first"},
	}
	items := []judge.Item{{Key: key, Version: 10, Value: 7}, {Key: object, Version: 11}}
	always := judge.Span{End: math.MaxInt64}
	for _, name := range s.q.Counted {
		s.Voters = append(s.Voters, judge.Voter{Span: always, Tier: judge.Etcd, Name: name})
		s.Reads = append(s.Reads, judge.Read{Span: at(2 * ms), Member: name, Tier: judge.Etcd, Position: 11, Items: slices.Clone(items)})
	}
	s.m2, s.Reads = s.Reads[2], s.Reads[:2]
	s.Voters = append(s.Voters, judge.Voter{Span: always, Tier: judge.APIServer, Name: "replica"})
	s.replica = judge.Read{Span: at(2 * ms), Member: "replica", Tier: judge.APIServer, Resource: cm, Position: 11, Items: items[1:]}
	for _, edit := range edits {
		edit(&s)
	}
	s.Questions, s.Reads = []judge.Question{s.q}, append(s.Reads, s.m2, s.replica)
	return judge.Rule(s.History)
}

// outcome puts the ruling on a scene in a word.
func outcome(r judge.Ruling) string {
	switch {
	case len(r.Violations) > 0 && r.Verified+r.Unverified+r.Excused > 0 && r.Violations[0].Offence != judge.Late:
		return "convicted and passed"
	case len(r.Violations) > 0:
		return string(r.Violations[0].Offence)
	case r.Verified > 0:
		return "verified"
	case r.Unverified > 0:
		return "unverified"
	}
	return "excused"
}

type edits = []func(*scene)

type row struct {
	name, want string
	edits      edits
}

func check(t *testing.T, rows []row) {
	for _, row := range rows {
		t.Run(row.name, func(t *testing.T) {
			if ruling := rule(row.edits...); outcome(ruling) != row.want {
				t.Errorf("got %s, want %s: %+v", outcome(ruling), row.want, ruling)
			}
		})
	}
}

func claim(version int64, expect judge.Expect, key string) func(*scene) {
	return func(s *scene) { s.q.Version, s.q.Expect, s.q.Key = version, expect, key }
}

func ofReplica(s *scene) {
	s.q.Version, s.q.Key, s.q.Resource, s.q.Tier, s.q.Counted = 11, object, cm, judge.APIServer, []string{"replica"}
}

func write(w judge.Write) func(*scene) { return func(s *scene) { s.Writes = append(s.Writes, w) } }

func m2Holds(position int64, items ...judge.Item) func(*scene) {
	return func(s *scene) { s.m2.Position, s.m2.Items = position, append(items, s.m2.Items[1]) }
}

func emptyCache(position int64) func(*scene) {
	return func(s *scene) { s.replica.Position, s.replica.Items = position, nil }
}

func counted(majority bool, names ...string) func(*scene) {
	return func(s *scene) { s.q.Majority, s.q.Counted = majority, names }
}

func restore(offset time.Duration, kept int64) func(*scene) {
	return func(s *scene) { s.Restores = []judge.Restore{{At: asked + offset, Kept: kept}} }
}

func verdict(v judge.Verdict) func(*scene) {
	return func(s *scene) { s.q.Verdict, s.q.Counted = v, nil }
}

func fault(effect judge.Effect, span judge.Span) func(*scene) {
	return func(s *scene) { s.Faults = append(s.Faults, judge.Fault{Span: span, Effect: effect}) }
}

func joined(offset time.Duration) func(*scene) {
	return func(s *scene) {
		s.Voters = append(s.Voters, judge.Voter{Span: judge.Span{Start: asked + offset, End: math.MaxInt64}, Tier: judge.Etcd, Name: "m3"})
	}
}

func latest(s *scene) { claim(judge.Latest, judge.ExpectWrite, "")(s) }

func stopping(name string) func(*scene) {
	return func(s *scene) { latest(s); s.q.Stopping = name }
}

func resource(name string) func(*scene) { return func(s *scene) { s.q.Resource = name } }

func via(way judge.Via) func(*scene) { return func(s *scene) { s.q.Via = way } }

func stalled(offset, length time.Duration) func(*scene) {
	return func(s *scene) { s.Stalls = []judge.Span{{Start: asked + offset, End: asked + offset + length}} }
}

func defect(member string, flaw judge.Flaw) func(*scene) {
	return func(s *scene) { s.Defects = []judge.Defect{{Span: around(), Member: member, Flaw: flaw, Resource: cm}} }
}

func TestReadsAfterAYes(t *testing.T) {
	newer, older := judge.Item{Key: key, Version: 12, Value: 8}, judge.Item{Key: key, Version: 9}
	overwrite := func(offset time.Duration, version int64) func(*scene) {
		return write(judge.Write{Span: at(offset), Key: key, Version: version, Value: 8})
	}
	deleted := write(judge.Write{Span: at(-time.Second), Key: key, Version: 12, Delete: true})
	readLate := func(s *scene) { s.m2.Span = at(time.Second) }
	check(t, []row{
		{"all show it", "verified", nil},
		{"one is behind", "false yes", edits{m2Holds(9)}},
		{"one is past it without the key", "false yes", edits{m2Holds(12)}},
		{"one is past it with the key as before", "false yes", edits{m2Holds(12, older)}},
		{"one has another value", "false yes", edits{m2Holds(11, judge.Item{Key: key, Version: 10, Value: 6})}},
		{"the claim names no key", "false yes", edits{claim(10, judge.ExpectAny, ""), m2Holds(12, older)}},
		{"one has a newer version that nobody wrote", "false yes", edits{m2Holds(12, newer)}},
		{"a later write explains it", "verified", edits{m2Holds(12, newer), overwrite(-ms, 12)}},
		{"an unacknowledged write explains it", "verified", edits{m2Holds(12, newer), overwrite(-ms, 0)}},
		{"a write after the read does not", "false yes", edits{m2Holds(12, newer), overwrite(time.Second, 12)}},
		{"a later write does not explain an older version", "false yes", edits{m2Holds(12, older), overwrite(-ms, 12)}},
		{"a later delete explains it", "verified", edits{m2Holds(12), deleted}},
		{"one still holds what was deleted", "false yes", edits{deleted, claim(12, judge.ExpectDelete, key), counted(true, "m2", "m1"),
			func(s *scene) { s.Reads[1].Position, s.Reads[1].Items, s.m2.Position = 12, nil, 12 }}},
		{"one that was not counted is behind", "verified", edits{m2Holds(9), counted(true, "m0", "m1")}},
		{"a read fails", "unverified", edits{m2Holds(0)}},
		{"the only read began before the answer", "unverified", edits{func(s *scene) { s.m2.Span = at(0) }}},
		{"a late read cannot confirm", "unverified", edits{readLate}},
		{"a late read can refute", "false yes", edits{readLate, m2Holds(9)}},
		{"a restore came before the read", "unverified", edits{m2Holds(9), restore(2*ms, 9)}},
		{"a restore came after the read", "false yes", edits{m2Holds(9), restore(time.Second, 9)}},
		{"reached, and one is not", "false yes", edits{claim(11, judge.ExpectReached, ""), m2Holds(10)}},
		{"latest", "verified", edits{claim(judge.Latest, judge.ExpectWrite, "")}},
		{"latest, and one lost a write", "false yes", edits{claim(judge.Latest, judge.ExpectWrite, ""), m2Holds(50, older)}},
		{"latest owes no write that came after it", "verified", edits{claim(judge.Latest, judge.ExpectWrite, ""), overwrite(0, 12)}},
		{"a cache shows it", "verified", edits{ofReplica}},
		{"a cache is stale", "false yes", edits{ofReplica, emptyCache(10)}},
		{"a cache has not reached it", "false yes", edits{ofReplica, claim(11, judge.ExpectReached, ""), emptyCache(10)}},
		{"a quiet cache lacks nothing", "verified", edits{ofReplica, overwrite(-ms, 12), claim(12, judge.ExpectReached, "")}},
	})
}

func TestYesToAFalseClaim(t *testing.T) {
	doubt := write(judge.Write{Span: at(-time.Second), Key: "/other"})
	check(t, []row{
		{"another key", "false yes", edits{claim(10, judge.ExpectWrite, "/other")}},
		{"another key, though a write of it is in doubt", "false yes", edits{claim(10, judge.ExpectWrite, "/other"), doubt}},
		{"a delete that was a write", "false yes", edits{claim(10, judge.ExpectDelete, "")}},
		{"an unknown version, and a key that nobody wrote", "false yes", edits{claim(9, judge.ExpectWrite, "/other")}},
		{"an unknown version, and a write in doubt", "unverified", edits{claim(9, judge.ExpectWrite, "/other"), doubt}},
		{"the far future", "false yes", edits{ofReplica, claim(1e9, judge.ExpectReached, "")}},
		{"another uid", "false yes", edits{ofReplica, func(s *scene) { s.q.UID = "second" }}},
		{"a plain key, on apiservers", "false yes", edits{ofReplica, claim(10, judge.ExpectWrite, "")}},
		{"absent, and it is not", "false yes", edits{claim(judge.Latest, judge.ExpectDelete, key)}},
		{"a write that a restore lost", "false yes", edits{restore(-time.Second, 9)}},
		{"a write that a restore kept", "verified", edits{restore(-time.Second, 10)}},
		{"a write of another resource", "false yes", edits{ofReplica, claim(11, judge.ExpectWrite, ""), resource(widgets)}},
	})
}

func TestQuorum(t *testing.T) {
	check(t, []row{
		{"all, with two of three", "false yes", edits{counted(false, "m0", "m1")}},
		{"a majority of one", "false yes", edits{counted(true, "m0")}},
		{"one member twice", "false yes", edits{counted(true, "m0", "m0")}},
		{"a tier is dropped", "false yes", edits{ofReplica, func(s *scene) { s.q.Tier = "" }}},
		{"a new voter is left out", "false yes", edits{joined(-250 * ms)}},
		{"two of four", "false yes", edits{joined(-3 * time.Second), counted(true, "m0", "m1")}},
		{"a voter joined a moment ago", "verified", edits{joined(-249 * ms)}},
		{"a stall hid a new voter", "verified", edits{joined(-time.Second), stalled(-time.Second, 800*ms)}},
		{"latest reads the members afresh", "false yes", edits{joined(-ms), latest}},
		{"so does a new check", "false yes", edits{joined(-ms), via(judge.Check)}},
	})
}

func TestNo(t *testing.T) {
	timeout, expired := verdict("timeout"), verdict(judge.Expired)
	compacted := func(version int64) func(*scene) {
		return func(s *scene) { s.Compactions = []judge.Compaction{{Version: version}} }
	}
	oneDown := func(s *scene) {
		fault(judge.Disrupts, around())(s)
		s.OneDown = []judge.Absence{{Span: around(), Member: "m2"}}
	}
	earlier := fault(judge.Disrupts, at(-time.Second))
	longAgo := write(judge.Write{Span: at(-time.Second), Key: "/other", Version: 10_010})
	check(t, []row{
		{"in a healthy stretch", "false alarm", edits{timeout}},
		{"in a harmless fault", "false alarm", edits{timeout, fault(judge.Harmless, around())}},
		{"after a fault", "false alarm", edits{timeout, earlier}},
		{"in a fault", "excused", edits{timeout, fault(judge.Disrupts, around())}},
		{"to a majority, with one down", "false alarm", edits{timeout, oneDown, counted(true)}},
		{"to a majority, with one down, and compacted", "excused", edits{timeout, oneDown, counted(true), compacted(10)}},
		{"to stopping the one that is down", "false alarm", edits{stopping("m2"), timeout, oneDown}},
		{"to stopping another, for a majority", "excused", edits{stopping("m1"), timeout, oneDown, counted(true)}},
		{"to stopping, in a healthy stretch", "false alarm", edits{stopping("m1"), timeout}},
		{"to all, with one down", "excused", edits{timeout, oneDown}},
		{"to a majority, before there is a leader", "excused", edits{timeout, fault(judge.Disrupts, around()), counted(true)}},
		{"with too little time", "excused", edits{timeout, func(s *scene) { s.q.Timeout = time.Second }}},
		{"to a false claim", "excused", edits{verdict(judge.Mismatch), claim(10, judge.ExpectDelete, key)}},
		{"to latest", "false alarm", edits{timeout, claim(judge.Latest, judge.ExpectWrite, "")}},
		{"to a version that came soon", "false alarm", edits{timeout, claim(12, judge.ExpectAny, ""), write(judge.Write{Span: at(ms), Key: key, Version: 12})}},
		{"to a version that came late", "excused", edits{timeout, claim(12, judge.ExpectAny, ""), write(judge.Write{Span: at(time.Minute), Key: key, Version: 12})}},
		{"expired, and recent", "false alarm", edits{expired, compacted(9)}},
		{"expired, and compacted", "excused", edits{expired, compacted(10)}},
		{"a timeout, and compacted", "false alarm", edits{timeout, compacted(10)}},
		{"expired, and far back", "excused", edits{expired, longAgo, claim(10, judge.ExpectWrite, "")}},
		{"expired, and far back with a key", "false alarm", edits{expired, longAgo}},
		{"expired on etcd after a fault", "false alarm", edits{expired, earlier}},
		{"expired on a replica after a fault", "excused", edits{ofReplica, expired, earlier}},
		{"expired on a replica with no fault", "false alarm", edits{ofReplica, expired}},
		{"expired on a replica, for a new check", "false alarm", edits{ofReplica, expired, via(judge.Check)}},
		{"the same, once its history has turned over", "excused", edits{ofReplica, expired, via(judge.Check), func(s *scene) { s.q.Span = at(time.Minute) }}},
		{"mismatch of a true claim in a fault", "false alarm", edits{verdict(judge.Mismatch), fault(judge.Disrupts, around())}},
		{"diverged without corruption", "false alarm", edits{verdict(judge.Diverged), fault(judge.Disrupts, around())}},
		{"diverged with corruption", "excused", edits{verdict(judge.Diverged), fault(judge.Corrupts, around())}},
	})
}

func TestDeadline(t *testing.T) {
	past := func(overrun time.Duration) func(*scene) {
		return func(s *scene) { s.q.End = asked + s.q.Timeout + overrun }
	}
	timeout, broken := verdict("timeout"), fault(judge.Disrupts, around())
	outage := func(s *scene) { s.Outages = []judge.Span{around()} }
	check(t, []row{
		{"on its way", "excused", edits{timeout, broken, past(judge.Transit)}},
		{"beyond that", "late answer", edits{timeout, broken, past(judge.Transit + ms)}},
		{"the command has a second", "excused", edits{timeout, broken, via(judge.Check), past(time.Second)}},
		{"and no more", "late answer", edits{timeout, broken, via(judge.Check), past(time.Second + ms)}},
		{"a stall explains it", "excused", edits{timeout, broken, past(time.Second), stalled(0, time.Second)}},
		{"a stall explains only part", "late answer", edits{timeout, broken, past(2 * time.Second), stalled(0, time.Second)}},
		{"a stall took most of its time", "excused", edits{timeout, past(0), stalled(0, judge.Patient*3/4)}},
		{"no answer", "no answer", edits{verdict(""), broken}},
		{"no answer from a stopped gate", "excused", edits{verdict(""), outage}},
		{"the command answers even then", "no answer", edits{verdict(""), outage, via(judge.CheckServer)}},
	})
}

func TestCacheAfterARestore(t *testing.T) {
	caughtUp := write(judge.Write{Span: at(-10 * ms), Key: key, Version: 11})
	restoring := fault(judge.Corrupts, judge.Span{Start: asked - 2*time.Second, End: asked + time.Second})
	check(t, []row{
		{"while the audit holds", "unverified", edits{ofReplica, restore(-740*ms, 9)}},
		{"after that", "false yes", edits{ofReplica, restore(-760*ms, 9)}},
		{"asked in time, and answered after that", "false yes", edits{ofReplica, restore(-760*ms, 9), func(s *scene) { s.q.Start -= time.Second }}},
		{"after a slow audit", "unverified", edits{ofReplica, restore(-time.Second, 9), stalled(-2*time.Second, 500*ms)}},
		{"no audit holds over 2 s", "false yes", edits{ofReplica, restore(-2100*ms, 9), stalled(-4100*ms, 2*time.Second)}},
		{"a new check", "false yes", edits{ofReplica, restore(-time.Second, 9), restoring, via(judge.Check)}},
		{"a new check, once etcd has caught up", "unverified", edits{ofReplica, restore(-time.Second, 9), restoring, via(judge.Check), caughtUp}},
		{"the same, with the replicas restarted", "false yes", edits{ofReplica, restore(-time.Second, 9), via(judge.Check), caughtUp}},
		{"the service, once etcd has caught up", "false yes", edits{ofReplica, restore(-time.Second, 9), restoring, caughtUp}},
	})
}

func TestSeveralResources(t *testing.T) {
	widget := write(judge.Write{Span: at(-time.Second), Key: "/widget", Resource: widgets, Version: 12})
	cache := func(position int64, items ...judge.Item) func(*scene) {
		return func(s *scene) {
			s.Reads = append(s.Reads, judge.Read{Span: at(2 * ms), Member: "replica", Tier: judge.APIServer, Resource: widgets, Position: position, Items: items})
		}
	}
	current, stale := cache(12, judge.Item{Key: "/widget", Version: 12}), cache(11)
	check(t, []row{
		{"latest needs all", "verified", edits{ofReplica, widget, latest, resource(""), current}},
		{"and one is stale", "false yes", edits{ofReplica, widget, latest, resource(""), stale}},
		{"and one was not read", "unverified", edits{ofReplica, widget, latest, resource("")}},
		{"latest of the other", "verified", edits{ofReplica, widget, latest, stale}},
		{"a write may be in any", "verified", edits{ofReplica, widget, claim(12, judge.ExpectWrite, ""), resource(""), current}},
		{"and that one is stale", "false yes", edits{ofReplica, widget, claim(12, judge.ExpectWrite, ""), resource(""), stale}},
	})
}

func TestPrinted(t *testing.T) {
	printed := func(s *scene) { ofReplica(s); s.q.Printed = true }
	change := func(offset time.Duration, version int64, del bool) func(*scene) {
		return write(judge.Write{Span: at(offset), Key: object, Resource: cm, Version: version, Delete: del})
	}
	updated, deleted := change(-time.Second, 12, false), change(-time.Second, 12, true)
	hasUpdate := func(s *scene) { s.replica.Position, s.replica.Items = 12, []judge.Item{{Key: object, Version: 12}} }
	lost, restarted := restore(-5*time.Second, 10), fault(judge.Disrupts, at(-5*time.Second))
	check(t, []row{
		{"it stands", "verified", edits{printed}},
		{"it has changed, and the cache has that", "verified", edits{printed, updated, hasUpdate}},
		{"the cache has only the printed version", "false yes", edits{printed, updated}},
		{"which is enough for a question about that version", "verified", edits{ofReplica, updated}},
		{"it is gone, and the cache still has it", "false yes", edits{printed, deleted}},
		{"it is gone from the cache too", "verified", edits{printed, deleted, emptyCache(12)}},
		{"the cache lacks what was made again", "false yes", edits{printed, deleted, change(-ms*9, 13, false), emptyCache(12)}},
		{"and deleted again meanwhile", "verified", edits{printed, deleted, change(-ms*9, 13, false), change(0, 14, true), emptyCache(12)}},
		{"a restore lost it", "false yes", edits{printed, lost}},
		{"a restore lost it, and it was written since", "unverified", edits{printed, lost, updated, hasUpdate}},
		{"expired, though it stands", "false alarm", edits{printed, updated, restarted, verdict(judge.Expired)}},
		{"expired, and gone", "excused", edits{printed, deleted, restarted, verdict(judge.Expired)}},
	})
}

func TestStopping(t *testing.T) {
	safe := func(s *scene) { stopping("m2")(s); counted(false, "m0", "m1")(s) }
	acted := func(s *scene) {
		s.q.Stopped = judge.Span{Start: asked + time.Second, End: asked + time.Second + judge.Patient}
	}
	attempt := func(offset time.Duration, version int64) func(*scene) {
		return write(judge.Write{Span: at(offset), Key: "/after", Version: version})
	}
	ofTwo := func(s *scene) { s.Voters = s.Voters[1:] }
	noneLeft := func(s *scene) {
		ofReplica(s)
		stopping("replica")(s)
		s.q.Counted = nil
		s.Voters = append(s.Voters, judge.Voter{Span: judge.Span{End: math.MaxInt64}, Tier: judge.APIServer, Name: "other"})
	}
	restored, disrupted := restore(-500*ms, 11), fault(judge.Disrupts, around())
	withoutReplicaOf := func(member string) func(*scene) {
		return func(s *scene) {
			s.q.Tier, s.q.Counted = "", append(s.q.Counted, "replica")
			always := judge.Span{End: math.MaxInt64}
			s.Voters = append(s.Voters, judge.Voter{Span: always, Tier: judge.APIServer, Name: "other", Uses: member})
		}
	}
	check(t, []row{
		{"its replica is down with it", "unverified", edits{safe, withoutReplicaOf("m2"), disrupted}},
		{"its replica is left out for nothing", "false yes", edits{safe, withoutReplicaOf("m2")}},
		{"another's replica is down", "false yes", edits{safe, withoutReplicaOf("m1"), disrupted}},
		{"no replica is counted", "false yes", edits{noneLeft}},
		{"every cache has outlived a restore", "verified", edits{noneLeft, restored, fault(judge.Corrupts, around())}},
		{"that restore has healed", "false yes", edits{noneLeft, restored, fault(judge.Corrupts, at(-500*ms))}},
		{"the others are current", "verified", edits{safe}},
		{"a majority is not enough", "false yes", edits{safe, joined(-time.Minute), counted(true, "m0", "m1", "m2")}},
		{"one of two", "false yes", edits{safe, ofTwo, counted(false, "m1", "m2")}},
		{"the only replica", "false yes", edits{ofReplica, stopping("replica")}},
		{"another is out", "false yes", edits{safe, defect("m1", judge.Out)}},
		{"that one is out", "verified", edits{safe, defect("m2", judge.Out)}},
		{"another was out for a part of the time", "verified", edits{safe, defect("m1", judge.Out), func(s *scene) { s.Defects[0].End = asked }}},
		{"a write follows the stop", "verified", edits{safe, acted, attempt(2*time.Second, 12)}},
		{"writes fail after the stop", "false yes", edits{safe, acted, attempt(2*time.Second, 0)}},
		{"only a write before the stop succeeds", "false yes", edits{safe, acted, attempt(500*ms, 12)}},
		{"only a write of something else succeeds", "false yes", edits{safe, acted, attempt(2*time.Second, 12), resource(cm)}},
	})
}

func TestSplitAndUnserved(t *testing.T) {
	split, unserved := defect("m2", judge.SplitOff), defect("replica", judge.Unserved)
	ofWidgets := func(s *scene) { s.Defects[0].Resource = widgets }
	check(t, []row{
		{"latest counts the member that split off", "false yes", edits{split, latest}},
		{"as a part of a majority", "false yes", edits{split, latest, counted(true, "m1", "m2")}},
		{"a majority without it", "verified", edits{split, latest, counted(true, "m0", "m1")}},
		{"it does have an earlier write", "verified", edits{split}},
		{"stopping another", "false yes", edits{split, stopping("m0"), counted(false, "m1", "m2")}},
		{"stopping it", "verified", edits{split, stopping("m2"), counted(false, "m0", "m1")}},
		{"a replica is counted for what it does not serve", "false yes", edits{ofReplica, unserved}},
		{"by the version alone", "false yes", edits{ofReplica, unserved, claim(11, judge.ExpectWrite, ""), resource("")}},
		{"among several", "false yes", edits{ofReplica, unserved, ofWidgets, latest, resource("")}},
		{"it is counted for what it serves", "verified", edits{ofReplica, unserved, ofWidgets}},
	})
}

func TestLostEvent(t *testing.T) {
	// The replica has moved on without the object, and the status has blamed these at -1 s.
	lost := func(blamed ...string) func(*scene) {
		return func(s *scene) {
			ofReplica(s)
			emptyCache(20)(s)
			s.Losses = []judge.Loss{{
				Span:   judge.Span{Start: asked - 19*time.Second, End: asked + time.Second},
				Member: "replica", Resource: cm, Key: object, Version: 11, Blamed: blamed, Looked: asked - time.Second,
			}}
		}
	}
	found, reached := lost("replica"), claim(11, judge.ExpectReached, "")
	repaired := func(offset time.Duration) func(*scene) {
		return func(s *scene) { s.Losses[0].Looked, s.Losses[0].End = asked-10*time.Second, asked+offset }
	}
	check(t, []row{
		{"the status never shows it", "unnoticed loss", edits{lost(), verdict("timeout"), fault(judge.Corrupts, around())}},
		{"the status blames another too", "false alarm", edits{lost("replica", "other"), verdict("timeout"), fault(judge.Corrupts, around())}},
		{"its version", "false yes", edits{found}},
		{"latest with its name, in a new check", "false yes", edits{found, claim(judge.Latest, judge.ExpectWrite, object), via(judge.Check)}},
		{"latest", "false yes", edits{found, latest}},
		{"latest of all resources", "false yes", edits{found, latest, resource("")}},
		{"latest of another resource", "unverified", edits{found, latest, resource(widgets)}},
		{"stopping another, whatever the resource", "false yes", edits{found, stopping("other"), resource(widgets)}},
		{"latest, before it is found", "verified", edits{found, latest, func(s *scene) { s.Losses[0].Looked = asked + 10*ms }}},
		{"latest, in a new check", "verified", edits{found, latest, via(judge.Check)}},
		{"reached", "verified", edits{found, reached}},
		{"diverged until the next read", "excused", edits{found, latest, repaired(-2 * time.Second), verdict(judge.Diverged)}},
		{"a no to its version, long after the repair", "excused", edits{found, repaired(-5 * time.Second), verdict(judge.Diverged)}},
		{"diverged after that", "false alarm", edits{found, latest, repaired(-2*time.Second - ms), verdict(judge.Diverged)}},
	})
}
