package judge_test

import (
	"maps"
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
	s.Voters = append(s.Voters, judge.Voter{Span: always, Ran: always, Tier: judge.APIServer, Name: "replica"})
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
	case len(r.Violations) > 0 && r.Verified+r.Unverified+len(r.Allowed) > 0 && r.Violations[0].Offence != judge.Late:
		return "convicted and passed"
	case len(r.Violations) > 0:
		return string(r.Violations[0].Offence)
	case len(r.Allowed) > 0:
		return string(slices.Collect(maps.Keys(r.Allowed))[0])
	case r.Verified > 0:
		return "verified"
	case r.Unverified > 0:
		return "unverified"
	}
	return "a fair no"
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
	s.q.Version, s.q.Key, s.q.Resource, s.q.Tier, s.q.Counted = 11, object, cm, judge.APIServer, nil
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

func sampled(s *scene) { s.Sampled = true }

func latest(s *scene) { claim(judge.Latest, judge.ExpectWrite, "")(s) }

func stopping(name string) func(*scene) {
	return func(s *scene) { latest(s); s.q.Stopping = name }
}

func resource(name string) func(*scene) { return func(s *scene) { s.q.Resource = name } }

func via(way judge.Via) func(*scene) {
	return func(s *scene) { s.q.Via, s.q.Timeout = way, way.DefaultTimeout() }
}

func admits(a judge.Admission) func(*scene) { return func(s *scene) { s.q.Admits = a } }

// replicaFrom adds a replica that serves from that offset on, and has the object or not.
func replicaFrom(name string, offset time.Duration, has bool) func(*scene) {
	return func(s *scene) {
		span := judge.Span{Start: asked + offset, End: math.MaxInt64}
		s.Voters = append(s.Voters, judge.Voter{Span: span, Ran: span, Tier: judge.APIServer, Name: name})
		read := judge.Read{Span: at(2 * ms), Member: name, Tier: judge.APIServer, Resource: cm, Position: 10}
		if has {
			read.Position, read.Items = 11, []judge.Item{{Key: object, Version: 11}}
		}
		s.Reads = append(s.Reads, read)
	}
}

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
		{"a voter joined a moment ago", string(judge.JustJoined), edits{joined(-249 * ms)}},
		{"a stall hid a new voter", string(judge.JustJoined), edits{joined(-time.Second), stalled(-time.Second, 800*ms)}},
		{"latest reads the members afresh", "false yes", edits{joined(-ms), latest}},
		{"so does a new check", "false yes", edits{joined(-ms), via(judge.Check)}},
	})
}

func TestEveryReplicaThatServes(t *testing.T) {
	sound, stale := replicaFrom("sound", -time.Minute, true), replicaFrom("stale", -time.Minute, false)
	ended := func(s *scene) { s.Voters[len(s.Voters)-1].End = asked }
	check(t, []row{
		{"another has it too", "verified", edits{ofReplica, sound}},
		{"another is stale", "false yes", edits{ofReplica, stale}},
		{"that one has stopped", "verified", edits{ofReplica, stale, ended}},
		{"it began a moment ago", string(judge.JustJoined), edits{ofReplica, replicaFrom("new", -990*ms, false)}},
		{"which a new check must know", "false yes", edits{ofReplica, replicaFrom("new", -ms, false), via(judge.Check)}},
		{"and the service after a second", "false yes", edits{ofReplica, replicaFrom("new", -time.Second, false)}},
		{"its name is not known yet", string(judge.JustJoined), edits{ofReplica, stopping("new"), replicaFrom("new", -ms, true), verdict("invalid")}},
		{"nor after a second", "false alarm", edits{ofReplica, stopping("new"), replicaFrom("new", -time.Second, true), verdict("invalid")}},
		{"a majority of two", "false yes", edits{ofReplica, stale, counted(true)}},
		{"a majority of three", "verified", edits{ofReplica, stale, sound, counted(true)}},
		{"one of three", "false yes", edits{ofReplica, stale, replicaFrom("third", -time.Minute, false), counted(true)}},
		{"latest, and another is cut off", "false yes", edits{ofReplica, latest, sound, defect("sound", judge.Out)}},
		{"latest, and another drains", "verified", edits{ofReplica, latest, sound, defect("sound", judge.Unready)}},
		{"a stop, and the other drains", "false yes", edits{ofReplica, stopping("replica"), sound, defect("sound", judge.Unready)}},
		{"a stop, and the other is sound", "verified", edits{ofReplica, stopping("replica"), sound}},
	})
}

func TestDamageAndAlarms(t *testing.T) {
	altered, corrupts := m2Holds(11, judge.Item{Key: key, Version: 10, Value: 6}), fault(judge.Corrupts, around())
	safe := func(s *scene) { stopping("m0")(s); counted(false, "m1", "m2")(s) }
	putOff, restarted := admits(judge.PutOff), fault(judge.Disrupts, at(-50*time.Second))
	check(t, []row{
		{"latest over an altered value", "false yes", edits{latest, altered, corrupts}},
		{"which says that it was not compared again", string(judge.NotRecompared), edits{latest, altered, corrupts, putOff}},
		{"the command may not say so", "false yes", edits{latest, altered, corrupts, putOff, via(judge.Check)}},
		{"nor may a stop", "false yes", edits{safe, altered, corrupts, putOff}},
		{"a stop is put off", string(judge.StopPutOff), edits{safe, verdict("timeout"), putOff, restarted}},
		{"long after the restart", "false alarm", edits{safe, verdict("timeout"), putOff, fault(judge.Disrupts, at(-61*time.Second))}},
		{"latest is put off", "false alarm", edits{latest, verdict("timeout"), putOff, restarted}},
		{"latest without space", "verified", edits{latest, defect("m2", judge.Unready)}},
		{"a stop without space", "false yes", edits{safe, defect("m2", judge.Unready)}},
		{"latest under CORRUPT", "false yes", edits{latest, defect("m2", judge.Doubted)}},
	})
}

func TestLooks(t *testing.T) {
	look := func(took time.Duration, want, got []string) func(*scene) {
		return func(s *scene) {
			s.Looks = []judge.Look{{Span: judge.Span{Start: asked, End: asked + took}, Limit: judge.Patient, Want: want, Got: got}}
			s.q.Verdict, s.q.Timeout = "timeout", ms
		}
	}
	m2 := []string{"m2"}
	check(t, []row{
		{"it shows", "a fair no", edits{look(ms, m2, m2)}},
		{"it never does", "unnoticed", edits{look(judge.Patient, m2, nil)}},
		{"a stall took the time", "a fair no", edits{look(judge.Patient, m2, nil), stalled(0, 6*time.Second)}},
		{"another is blamed too", "false alarm", edits{look(ms, m2, []string{"m1", "m2"})}},
		{"the repair is not seen", "false alarm", edits{look(judge.Patient, nil, m2)}},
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
		{"in a fault", "a fair no", edits{timeout, fault(judge.Disrupts, around())}},
		{"to a majority, with one down", "false alarm", edits{timeout, oneDown, counted(true)}},
		{"to a majority, with one down, and compacted", string(judge.TooOld), edits{timeout, oneDown, counted(true), compacted(10)}},
		{"to stopping the one that is down", "false alarm", edits{stopping("m2"), timeout, oneDown}},
		{"to stopping another, for a majority", "a fair no", edits{stopping("m1"), timeout, oneDown, counted(true)}},
		{"to stopping, in a healthy stretch", "false alarm", edits{stopping("m1"), timeout}},
		{"to all, with one down", "a fair no", edits{timeout, oneDown}},
		{"to a majority, before there is a leader", "a fair no", edits{timeout, fault(judge.Disrupts, around()), counted(true)}},
		{"with too little time", "a fair no", edits{timeout, func(s *scene) { s.q.Timeout = time.Second }}},
		{"to a false claim", "a fair no", edits{verdict(judge.Mismatch), claim(10, judge.ExpectDelete, key)}},
		{"to latest, by a sample", string(judge.NotBySample), edits{ofReplica, latest, verdict("unavailable"), sampled}},
		{"to a version, by a sample", "false alarm", edits{ofReplica, verdict("unavailable"), sampled}},
		{"to latest", "false alarm", edits{timeout, claim(judge.Latest, judge.ExpectWrite, "")}},
		{"to a version that came soon", "false alarm", edits{timeout, claim(12, judge.ExpectAny, ""), write(judge.Write{Span: at(ms), Key: key, Version: 12})}},
		{"to a version that came late", "a fair no", edits{timeout, claim(12, judge.ExpectAny, ""), write(judge.Write{Span: at(time.Minute), Key: key, Version: 12})}},
		{"expired, and recent", "false alarm", edits{expired, compacted(9)}},
		{"expired, and compacted", string(judge.TooOld), edits{expired, compacted(10)}},
		{"a timeout, and compacted", "false alarm", edits{timeout, compacted(10)}},
		{"expired, and far back", string(judge.TooOld), edits{expired, longAgo, claim(10, judge.ExpectWrite, "")}},
		{"expired, and far back with a key", "false alarm", edits{expired, longAgo}},
		{"expired on etcd after a fault", "false alarm", edits{expired, earlier}},
		{"expired on a replica after a fault", string(judge.TooOld), edits{ofReplica, expired, earlier}},
		{"expired on a replica with no fault", "false alarm", edits{ofReplica, expired}},
		{"expired on a replica, for a new check", "false alarm", edits{ofReplica, expired, via(judge.Check)}},
		{"the same, once its history has turned over", string(judge.TooOld), edits{ofReplica, expired, via(judge.Check), func(s *scene) { s.q.Span = at(time.Minute) }}},
		{"mismatch of a true claim in a fault", "false alarm", edits{verdict(judge.Mismatch), fault(judge.Disrupts, around())}},
		{"diverged without corruption", "false alarm", edits{verdict(judge.Diverged), fault(judge.Disrupts, around())}},
		{"diverged with corruption", "a fair no", edits{verdict(judge.Diverged), fault(judge.Corrupts, around())}},
	})
}

func TestDeadline(t *testing.T) {
	past := func(overrun time.Duration) func(*scene) {
		return func(s *scene) { s.q.End = asked + s.q.Timeout + overrun }
	}
	timeout, broken := verdict("timeout"), fault(judge.Disrupts, around())
	outage := func(s *scene) { s.Outages = []judge.Span{around()} }
	check(t, []row{
		{"on its way", "a fair no", edits{timeout, broken, past(judge.Transit)}},
		{"beyond that", "late answer", edits{timeout, broken, past(judge.Transit + ms)}},
		{"the command has a second", "a fair no", edits{timeout, broken, via(judge.Check), past(time.Second)}},
		{"and no more", "late answer", edits{timeout, broken, via(judge.Check), past(time.Second + ms)}},
		{"its comparison moves the default", "a fair no", edits{latest, timeout, broken, via(judge.Check), past(judge.Patient)}},
		{"a stall explains it", "a fair no", edits{timeout, broken, past(time.Second), stalled(0, time.Second)}},
		{"a stall explains only part", "late answer", edits{timeout, broken, past(2 * time.Second), stalled(0, time.Second)}},
		{"a stall took most of its time", "a fair no", edits{timeout, past(0), stalled(0, judge.Patient*3/4)}},
		{"no answer", "no answer", edits{verdict(""), broken}},
		{"no answer from a stopped gate", "a fair no", edits{verdict(""), outage}},
		{"the command answers even then", "no answer", edits{verdict(""), outage, via(judge.CheckServer)}},
	})
}

func TestCacheAfterARestore(t *testing.T) {
	caughtUp := write(judge.Write{Span: at(-10 * ms), Key: key, Version: 11})
	rewritten := write(judge.Write{Span: at(-10 * ms), Key: object, Resource: cm, Version: 99})
	compacted := func(s *scene) { s.Compactions = []judge.Compaction{{Version: 50}} }
	restoring := fault(judge.Corrupts, judge.Span{Start: asked - 2*time.Second, End: asked + time.Second})
	check(t, []row{
		{"while the audit holds", string(judge.JustRestored), edits{ofReplica, restore(-740*ms, 9)}},
		{"after that", "false yes", edits{ofReplica, restore(-760*ms, 9)}},
		{"asked in time, and answered after that", "false yes", edits{ofReplica, restore(-760*ms, 9), func(s *scene) { s.q.Start -= time.Second }}},
		{"after a slow audit", string(judge.JustRestored), edits{ofReplica, restore(-time.Second, 9), stalled(-2*time.Second, 500*ms)}},
		{"no audit holds over 2 s", "false yes", edits{ofReplica, restore(-2100*ms, 9), stalled(-4100*ms, 2*time.Second)}},
		{"a new check", "false yes", edits{ofReplica, restore(-time.Second, 9), restoring, via(judge.Check)}},
		{"a new check, once etcd has caught up", "false yes", edits{ofReplica, restore(-time.Second, 9), restoring, via(judge.Check), caughtUp}},
		{"it was written again", "false yes", edits{ofReplica, restore(-time.Second, 9), restoring, rewritten}},
		{"and compacted", string(judge.Overwritten), edits{ofReplica, restore(-time.Second, 9), restoring, rewritten, compacted}},
		{"compacted alone", "false yes", edits{ofReplica, restore(-time.Second, 9), restoring, compacted}},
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
		{"expired, and gone", string(judge.TooOld), edits{printed, deleted, restarted, verdict(judge.Expired)}},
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
		replicaFrom("other", -time.Minute, false)(s)
	}
	restored, disrupted := restore(-900*ms, 11), fault(judge.Disrupts, around())
	withoutReplicaOf := func(member string) func(*scene) {
		return func(s *scene) {
			s.q.Tier = ""
			replicaFrom("other", -time.Minute, false)(s)
			s.Voters[len(s.Voters)-1].Uses = member
		}
	}
	check(t, []row{
		{"its replica is down with it", "unverified", edits{safe, withoutReplicaOf("m2"), disrupted}},
		{"its replica is left out for nothing", "false yes", edits{safe, withoutReplicaOf("m2")}},
		{"another's replica is down", "false yes", edits{safe, withoutReplicaOf("m1"), disrupted}},
		{"the other replica is stale", "false yes", edits{noneLeft}},
		{"every cache has outlived a restore", "unverified", edits{noneLeft, restored, fault(judge.Corrupts, around())}},
		{"that restore has healed", "false yes", edits{noneLeft, restored, fault(judge.Corrupts, at(-900*ms))}},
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
	// The replica has moved on without the object.
	lost := func(s *scene) {
		ofReplica(s)
		emptyCache(20)(s)
		s.Losses = []judge.Loss{{Span: around(), Member: "replica", Key: object, Version: 11}}
	}
	check(t, []row{
		{"its version", "false yes", edits{lost}},
		{"latest with its name", "false yes", edits{lost, claim(judge.Latest, judge.ExpectWrite, object)}},
		{"latest", "false yes", edits{lost, latest}},
		{"latest, in a new check", "false yes", edits{lost, latest, via(judge.Check)}},
		{"latest of all resources", "false yes", edits{lost, latest, resource("")}},
		{"latest of another resource", "unverified", edits{lost, latest, resource(widgets)}},
		{"reached", string(judge.OnlyReached), edits{lost, claim(11, judge.ExpectReached, "")}},
		{"a sample of its own", "false yes", edits{lost, sampled}},
		{"a shared sample", string(judge.SharedSample), edits{lost, sampled, admits(judge.TookTurns)}},
		{"a no to its version, after the repair", string(judge.NeverSeen), edits{lost, verdict(judge.Diverged)}},
		{"diverged after the repair", "false alarm", edits{lost, latest, verdict(judge.Diverged)}},
	})
}
