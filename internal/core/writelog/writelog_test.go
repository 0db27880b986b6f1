package writelog

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rvobserver/rvobserver/versioner"
)

func TestAFullLogKeepsTheWritesThatStandForTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l Log[int]
		add := func(from, to int) {
			for v := from; v <= to; v++ {
				l.Add(&v, versioner.Version(v))
				time.Sleep(100 * time.Millisecond)
			}
		}
		add(1, 1000)
		time.Sleep(time.Second)
		add(1001, 5000)
		add(2, 100) // Updates that change nothing return old versions.
		for why, want := range map[string]int{"the last before a pause": 1000, "the highest": 5000, "the last": 100} {
			if !slices.ContainsFunc(l.All(), func(v *int) bool { return *v == want }) {
				t.Errorf("%s was dropped", why)
			}
		}
		if n := len(l.All()); n != Limit {
			t.Errorf("%d writes are kept, want %d", n, Limit)
		}
	})
}
