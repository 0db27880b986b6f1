package judge_test

import (
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/test/campaign/judge"
)

func TestComparisons(t *testing.T) {
	altered, lost := judge.Damage{Member: "m2", Key: key}, judge.Damage{Member: "m2", Lost: 10}
	during := func(effect judge.Effect) func(*scene) {
		return func(s *scene) { s.Faults = []judge.Fault{{Span: around(), Effect: effect}} }
	}
	m2IsOut := func(s *scene) { s.Defects = []judge.Defect{{Span: around(), Member: "m2", Flaw: judge.Out}} }
	stalled := func(s *scene) { s.Stalls = []judge.Span{{Start: asked + ms, End: asked + 6*time.Second}} }
	rewritten := write(judge.Write{Span: at(-time.Second), Key: key, Version: 12})
	found := func(d judge.Damage, blamed string, keys ...string) judge.Comparison {
		return judge.Comparison{Verdict: judge.Diverged, Damage: d, Blamed: []string{blamed}, Keys: keys}
	}
	for _, tc := range []struct {
		name  string
		want  judge.Offence
		c     judge.Comparison
		edits edits
	}{
		{"equal when healthy", "", judge.Comparison{Verdict: judge.Equal}, nil},
		{"no report", judge.NoAnswer, judge.Comparison{}, nil},
		{"a timeout when healthy", judge.FalseAlarm, judge.Comparison{Verdict: "timeout"}, edits{during(judge.Harmless)}},
		{"a timeout in a stall", "", judge.Comparison{Span: judge.Span{End: judge.Patient}, Verdict: "timeout"}, edits{stalled}},
		{"a timeout in a fault", "", judge.Comparison{Verdict: "timeout"}, edits{during(judge.Disrupts)}},
		{"a difference in a fault that harms no data", judge.FalseAlarm, found(judge.Damage{}, "m2", key), edits{during(judge.Disrupts)}},
		{"equal with a member out", judge.FalseYes, judge.Comparison{Verdict: judge.Equal}, edits{m2IsOut}},
		{"the altered key", "", found(altered, "m2", key), nil},
		{"equal over an altered key", judge.FalseYes, judge.Comparison{Verdict: judge.Equal, Damage: altered}, nil},
		{"another member", judge.FalseAlarm, found(altered, "m1", key), nil},
		{"a key too many", judge.FalseAlarm, found(altered, "m2", key, object), nil},
		{"no key", judge.Unnoticed, found(altered, "m2"), nil},
		{"a lost write and what followed from it", "", found(lost, "m2", key, object), nil},
		{"a lost write that is not listed", judge.Unnoticed, found(lost, "m2", object), nil},
		{"a lost write that was written again", "", found(lost, "m2"), edits{rewritten}},
		{"equal over offset revisions", judge.FalseYes, judge.Comparison{Verdict: judge.Equal, Damage: lost}, edits{rewritten}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			tc.c.Span = judge.Span{Start: asked, End: asked + max(tc.c.End, ms)}
			var got judge.Offence
			for _, v := range rule(append(tc.edits, func(s *scene) { s.Comparisons = []judge.Comparison{tc.c} })...).Violations {
				got += v.Offence
			}
			if got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}
