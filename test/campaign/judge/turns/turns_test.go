package turns

import (
	"slices"
	"testing"
)

// sound has m0 and then m1 take a turn. The write that is sent at 35 comes before m1's record.
func sound() Round {
	return Round{
		Members: 3,
		Turns:   []Turn{{Span: Span{0, 10, 20}, Asked: 1, Record: 2}, {Span: Span{1, 40, 50}, Asked: 1, Record: 6}},
		Stops:   []Span{{0, 11, 19}, {1, 41, 49}},
		Writes:  []Write{{12, 13, 3}, {35, 39, 5}, {37, 38, 7}, {42, 43, 8}},
		Exits:   []Exit{{"lock m0", 0}, {"lock m1", 0}},
	}
}

func TestRule(t *testing.T) {
	cut := func(members int, cuts ...Span) func(*Round) {
		return func(r *Round) { r.Members, r.Cuts = members, cuts }
	}
	for _, tc := range []struct {
		name   string
		change func(*Round)
		want   []Kind
	}{
		{"one after the other", func(*Round) {}, nil},
		{"two at once", func(r *Round) { r.Turns[0].To = 41 }, []Kind{Overlap, LostQuorum}},
		{"two at once, of five", func(r *Round) { r.Members, r.Turns[0].To = 5, 41 }, []Kind{Overlap}},
		{"two at once, for one member", func(r *Round) { r.Turns[0].Span = Span{1, 10, 41} }, []Kind{Overlap}},
		{"another was left down", func(r *Round) { r.Stops[0].To = 41 }, []Kind{Overlap, LostQuorum}},
		{"its own was left down", func(r *Round) { r.Stops[1].From = 30 }, nil},
		{"a cut before the record", cut(3, Span{2, 34, 45}), []Kind{LostQuorum}},
		{"a cut that may be after the record", cut(3, Span{2, 36, 45}), nil},
		{"a cut that has healed", cut(3, Span{2, 34, 39}), nil},
		{"a cut of its own member", cut(3, Span{1, 34, 45}), nil},
		{"one cut of five", cut(5, Span{2, 34, 45}), nil},
		{"two cuts of five", cut(5, Span{2, 34, 45}, Span{3, 34, 45}), []Kind{LostQuorum}},
		{"no record, and a cut before it asked", func(r *Round) {
			r.Turns[1].Record, r.Turns[1].Asked, r.Cuts = 0, 31, []Span{{2, 30, 45}}
		}, []Kind{LostQuorum}},
		{"no record, and a cut after it asked", func(r *Round) { r.Turns[1].Record, r.Cuts = 0, []Span{{2, 30, 45}} }, nil},
		{"a write sent before the stop", func(r *Round) { r.Writes[3].Sent = 40 }, []Kind{NoWrite}},
		{"a write acknowledged after it", func(r *Round) { r.Writes[3].Acknowledged = 50 }, []Kind{NoWrite}},
		{"a caller gives up", func(r *Round) { r.Exits[1].Code = 1 }, []Kind{Stuck}},
		{"the lock is left", func(r *Round) { r.Locked = true }, []Kind{Stuck}},
	} {
		r := sound()
		tc.change(&r)
		if got := Rule(r); !slices.EqualFunc(got, tc.want, func(v Violation, kind Kind) bool { return v.Kind == kind }) {
			t.Errorf("%s: got %v, want %v", tc.name, got, tc.want)
		}
	}
}
