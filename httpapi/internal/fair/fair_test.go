package fair_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/rvobserver/rvobserver/httpapi/internal/fair"
)

func TestRandomCallersGetTheirShare(t *testing.T) {
	type taken struct {
		*fair.Place
		held int64
	}
	const limit = 60
	for seed := range uint64(50) {
		random, b := rand.New(rand.NewPCG(seed, 0)), fair.New(limit)
		var places []*taken // the newest last
		holdings := func() (each map[string]int64, sum int64) {
			each = map[string]int64{}
			for _, p := range places {
				each[p.Caller], sum = each[p.Caller]+p.held, sum+p.held
			}
			return each, sum
		}
		for range 300 {
			if i := random.IntN(4*len(places) + 1); i < len(places) {
				b.Leave(places[i].Place)
				places = slices.Delete(places, i, i+1)
			}
			p := &taken{Place: &fair.Place{Caller: fmt.Sprint(random.IntN(1 + random.IntN(6)))}}
			p.Evict = func() {
				each, _ := holdings()
				i := slices.Index(places, p)
				for _, other := range places[i+1:] {
					if other.Caller == p.Caller {
						t.Fatalf("seed %d: a place was evicted before a newer one of its caller", seed)
					}
				}
				for _, held := range each {
					if held > each[p.Caller] {
						t.Fatalf("seed %d: caller %s lost a place, with %v", seed, p.Caller, each)
					}
				}
				places = slices.Delete(places, i, i+1)
			}
			want := 1 + random.Int64N(12)
			each, sum := holdings()
			each[p.Caller] += want
			due := sum+want <= limit || each[p.Caller] <= limit/int64(len(each))
			if got := b.Grow(p.Place, want); got != due {
				t.Fatalf("seed %d: caller %s got %t for %d, which makes %v", seed, p.Caller, got, want, each)
			} else if got {
				p.held, places = want, append(places, p)
			}
			if _, sum := holdings(); sum != b.Used() || sum > limit {
				t.Fatalf("seed %d: the places hold %d, and the budget says %d", seed, sum, b.Used())
			}
		}
	}
}
