package compare

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

func TestBlame(t *testing.T) {
	// A letter is a member's value of the key, and a dash its absence. A capital is a learner's.
	for _, tc := range []struct {
		copies string
		kind   tier.DifferenceKind
		// blamed has an x for each member that is outvoted, and a t for each in a tie.
		blamed string
	}{
		{"aab", tier.DifferenceAltered, "..x"},
		{"baa", tier.DifferenceAltered, "x.."},
		{"aa-", tier.DifferenceMissing, "..x"},
		{"-a-", tier.DifferenceExtra, ".x."},
		{"ab", tier.DifferenceTied, "tt"},
		{"abc", tier.DifferenceTied, "ttt"},
		{"aabbc", tier.DifferenceTied, "ttttx"},
		{"aBB", tier.DifferenceAltered, ".xx"},
		{"abB", tier.DifferenceTied, "ttt"},
	} {
		var tally Tally
		var copies []Copy
		for i, value := range strings.ToLower(tc.copies) {
			c := Copy{Member: tally.Enter(tier.Identity{Name: fmt.Sprint("m", i)}), Voting: value == rune(tc.copies[i])}
			if value != '-' {
				c.Digest, c.Version = uint64(value), 7
			}
			copies = append(copies, c)
		}
		d := tally.Blame("k", copies, cause.KeysDiffer, cause.KeysTied)
		tally.Finish()
		var blamed string
		for _, m := range tally.Members {
			blamed += map[*cause.Cause]string{nil: ".", cause.KeysDiffer: "x", cause.KeysTied: "t"}[m.Cause]
			if (m.State == tier.StateEqual) != (m.Cause == nil) {
				t.Errorf("%s: %s is %s: %s", tc.copies, m.Name, m.State, m.Message)
			}
		}
		if d.Kind != tc.kind || blamed != tc.blamed || d.Sides[0].Sound == (tc.kind == tier.DifferenceTied) {
			t.Errorf("%s: got %s with %s, want %s with %s: %+v", tc.copies, d.Kind, blamed, tc.kind, tc.blamed, d.Sides)
		}
	}
}

func TestAMemberThatWasBlamedStaysSoWhenItIsLeftOut(t *testing.T) {
	var tally Tally
	wrong := tally.Enter(tier.Identity{Name: "m0"})
	tally.Mark(wrong, tier.StateDiverged, cause.KeysDiffer)
	tally.LeaveOut(wrong, tier.Evidence{State: tier.StateUnreachable})
	if tally.Finish(); tally.Finished || tally.Members[wrong].State != tier.StateDiverged {
		t.Errorf("got %+v", tally.DiffScope)
	}
}
