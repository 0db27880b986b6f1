package diff

import (
	"slices"
	"testing"

	"github.com/rvobserver/rvobserver/versioner"
)

// writes is a run of objects, in the order of their versions, with so many written in each second from a given one.
type writes struct {
	objects, perSecond, from int64
	lost                     bool
}

func listOf(history ...writes) (objects []entry) {
	for _, w := range history {
		for i := range w.objects {
			e := entry{version: versioner.Version(len(objects) + 1), written: w.from + i/w.perSecond}
			if w.lost {
				e.key = "lost"
			}
			objects = append(objects, e)
		}
	}
	return objects
}

func TestASampleShowsARestore(t *testing.T) {
	const day, never = 86_400, 1 << 40
	old := writes{objects: 20_000, perSecond: 1}
	for name, history := range map[string][]writes{
		"nothing was written since":    {old, {1, 1, day, true}},
		"a few were":                   {old, {1, never, 0, true}, {9, never, 0, false}},
		"many were, after a pause":     {old, {1, 1, day, true}, {30_000, 100, day + 300, false}},
		"the lost write shows no time": {old, {1, 1, 0, true}, {30_000, 100, day, false}},
		"no write shows its time":      {{20_000, never, 0, false}, {3000, never, 0, true}, {3000, never, 0, false}},
	} {
		chosen := likeliestLost(listOf(history...), 30)
		if len(chosen) != 30 || !slices.ContainsFunc(chosen, func(e entry) bool { return e.key == "lost" }) {
			t.Errorf("%s: no lost write is among %v", name, chosen)
		}
	}
}

func TestResourcesShareTheSample(t *testing.T) {
	var all []*comparison
	for _, n := range []int64{0, 1, 9, 5000, 5000} {
		objects := listOf(writes{objects: n, perSecond: 1})
		all = append(all, &comparison{agreed: len(objects), toRead: likeliestLost(objects, sampleSize)})
	}
	agreed := shareSample(all)
	var shares []int
	for _, c := range all {
		shares = append(shares, len(c.toRead))
	}
	if agreed != 10_010 || !slices.Equal(shares, []int{0, 1, 9, 120, 120}) {
		t.Errorf("got %v of %d", shares, agreed)
	}
}
