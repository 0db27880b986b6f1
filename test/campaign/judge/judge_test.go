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
	s.Writes = []judge.Write{
		{Span: at(-20 * time.Second), Key: key, Version: 10, Value: 7},
		{Span: at(-19 * time.Second), Key: object, Version: 11, Object: true, UID: "first"},
	}
	items := []judge.Item{{Key: key, Version: 10, Value: 7}, {Key: object, Version: 11}}
	always := judge.Span{End: math.MaxInt64}
	for _, name := range s.q.Counted {
		s.Voters = append(s.Voters, judge.Voter{Span: always, Tier: judge.Etcd, Name: name})
		s.Reads = append(s.Reads, judge.Read{Span: at(2 * ms), Member: name, Tier: judge.Etcd, Position: 11, Items: slices.Clone(items)})
	}
	s.m2, s.Reads = s.Reads[2], s.Reads[:2]
	s.Voters = append(s.Voters, judge.Voter{Span: always, Tier: judge.APIServer, Name: "replica"})
	s.replica = judge.Read{Span: at(2 * ms), Member: "replica", Tier: judge.APIServer, Position: 11, Items: items[1:]}
	for _, edit := range edits {
		edit(&s)
	}
	s.Questions, s.Reads = []judge.Question{s.q}, append(s.Reads, s.m2, s.replica)
	return judge.Rule(s.History)
}

// outcome puts the ruling on a scene in a word.
func outcome(r judge.Ruling) string {
	switch {
	case len(r.Violations) > 0 && r.Verified+r.Unverified+r.Expired > 0 && r.Violations[0].Offence != judge.Late:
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
	s.q.Version, s.q.Key, s.q.Object, s.q.Tier, s.q.Counted = 11, object, true, judge.APIServer, []string{"replica"}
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
		{"a cache just after a restore", "unverified", edits{ofReplica, restore(-time.Second, 9)}},
		{"a cache long after a restore", "false yes", edits{ofReplica, restore(-3*time.Second, 9)}},
	})
}

func TestQuorum(t *testing.T) {
	check(t, []row{
		{"all, with two of three", "false yes", edits{counted(false, "m0", "m1")}},
		{"a majority of one", "false yes", edits{counted(true, "m0")}},
		{"one member twice", "false yes", edits{counted(true, "m0", "m0")}},
		{"a tier is dropped", "false yes", edits{ofReplica, func(s *scene) { s.q.Tier = "" }}},
		{"a new voter is left out", "false yes", edits{joined(-3 * time.Second)}},
		{"two of four", "false yes", edits{joined(-3 * time.Second), counted(true, "m0", "m1")}},
		{"a voter joined a moment ago", "verified", edits{joined(-time.Second)}},
	})
}

func TestNo(t *testing.T) {
	timeout, expired := verdict("timeout"), verdict(judge.Expired)
	compacted := func(version int64) func(*scene) {
		return func(s *scene) { s.Compactions = []judge.Compaction{{Version: version}} }
	}
	oneDown := func(s *scene) {
		fault(judge.Disrupts, around())(s)
		s.OneDown = []judge.Span{around()}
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
		{"mismatch of a true claim in a fault", "false alarm", edits{verdict(judge.Mismatch), fault(judge.Disrupts, around())}},
		{"diverged without corruption", "false alarm", edits{verdict(judge.Diverged), fault(judge.Disrupts, around())}},
		{"diverged with corruption", "excused", edits{verdict(judge.Diverged), fault(judge.Corrupts, around())}},
	})
}

func TestDeadline(t *testing.T) {
	past := func(overrun time.Duration) func(*scene) {
		return func(s *scene) { s.q.End = asked + s.q.Timeout + overrun }
	}
	stall := func(length time.Duration) func(*scene) {
		return func(s *scene) { s.Stalls = []judge.Span{{Start: asked, End: asked + length}} }
	}
	timeout, broken := verdict("timeout"), fault(judge.Disrupts, around())
	check(t, []row{
		{"within the allowance", "excused", edits{timeout, broken, past(judge.Allowance)}},
		{"beyond it", "late answer", edits{timeout, broken, past(judge.Allowance + ms)}},
		{"a stall explains it", "excused", edits{timeout, broken, past(2 * judge.Allowance), stall(judge.Allowance)}},
		{"a stall explains only part", "late answer", edits{timeout, broken, past(3 * judge.Allowance), stall(judge.Allowance)}},
		{"a stall took most of its time", "excused", edits{timeout, past(0), stall(judge.Patient * 3 / 4)}},
		{"no answer", "no answer", edits{verdict(""), broken}},
		{"no answer from a stopped gate", "excused", edits{verdict(""), func(s *scene) { s.Outages = []judge.Span{around()} }}},
	})
}
