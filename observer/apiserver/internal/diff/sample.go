package diff

import (
	"cmp"
	"math"
	"slices"
)

// sampleSize is how many objects a question reads from etcd in all, although the caches agree on them.
const sampleSize = 250

// likeliestLost returns up to n objects, with those first that best show a restore of etcd. It reorders its argument.
//
// A cache that outlives a restore holds the lost writes, sees nothing until etcd's counter is back where it was, and
// then goes on. So by version the lost writes lie side by side, and are either its newest or followed by a pause.
// Not every write shows its time, so a third of the choice is spread out instead, ever thinner with age.
func likeliestLost(objects []entry, n int) (chosen []entry) {
	slices.SortFunc(objects, func(a, b entry) int { return b.version.Compare(a.version) })
	paused, taken := beforePauses(objects), map[int]bool{}
	for turn := 0; len(chosen) < min(n, len(objects)); turn++ {
		// Multiples of the golden ratio fill the range from 0 to 1 evenly, however few are taken.
		_, fraction := math.Modf(float64(turn) * math.Phi)
		spread := int(math.Pow(float64(len(objects)), fraction)) - 1
		for _, i := range [...]int{turn, paused[min(turn, len(paused)-1)], spread} {
			if !taken[i] && len(chosen) < n {
				taken[i], chosen = true, append(chosen, objects[i])
			}
		}
	}
	return chosen
}

// beforePauses returns the indexes of the objects that a pause in the writes followed, the newest object among them.
// A long pause comes before a short one, and a recent one before an old one.
func beforePauses(newestFirst []entry) []int {
	// An object was written no earlier than those with lower versions say that they were.
	clock, now := make([]int64, len(newestFirst)), int64(math.MinInt64)
	for i, e := range slices.Backward(newestFirst) {
		now = max(now, e.written)
		clock[i] = now
	}
	var paused []int
	for i := 1; i < len(clock); i++ {
		if clock[i] < clock[i-1] {
			paused = append(paused, i)
		}
	}
	const recent = 60 // seconds
	weight := func(i int) float64 { return float64(clock[i-1]-clock[i]) / float64(now-clock[i-1]+recent) }
	slices.SortStableFunc(paused, func(a, b int) int { return cmp.Compare(weight(b), weight(a)) })
	return append(paused, 0)
}

// shareSample cuts what the comparisons are to read down to sampleSize in all, and returns how much it was drawn from.
// They take turns, so that a busy resource does not crowd out the quiet ones, where a lost write lasts longest.
func shareSample(all []*comparison) (agreed int) {
	all = slices.DeleteFunc(slices.Clone(all), func(c *comparison) bool { return len(c.toRead) == 0 })
	slices.SortFunc(all, func(a, b *comparison) int { return b.toRead[0].version.Compare(a.toRead[0].version) })
	shares, left := make([]int, len(all)), sampleSize
	for range sampleSize {
		for i, c := range all {
			if left > 0 && shares[i] < len(c.toRead) {
				shares[i]++
				left--
			}
		}
	}
	for i, c := range all {
		c.toRead, agreed = c.toRead[:shares[i]], agreed+c.agreed
	}
	return agreed
}
