package tier

import (
	"math"
	"testing"

	"github.com/rvobserver/rvobserver/internal/core/async"
)

func TestARiseWakesOnlyThoseWhomItConcerns(t *testing.T) {
	var target Target
	never, _ := target.Above(math.MaxInt64)
	above7, _ := target.Above(7)
	above5, _ := target.Above(5)
	_, leave := target.Above(5)
	leave()
	if target.Raise(5) || async.Closed(above5) || target.LowestAwaited() != 6 {
		t.Errorf("at 5: woken %t, and %d is awaited", async.Closed(above5), target.LowestAwaited())
	}
	if !target.Raise(7) || !async.Closed(above5) || async.Closed(above7) {
		t.Errorf("at 7: above 5 is %t, and above 7 is %t", async.Closed(above5), async.Closed(above7))
	}
	target.Raise(3)
	if late, _ := target.Above(6); !async.Closed(late) {
		t.Errorf("it went back to %d", target.Version())
	}
	if target.Raise(math.MaxInt64); async.Closed(never) {
		t.Error("it got above the highest version")
	}
}
