package proof

import (
	"fmt"
	"testing"

	"github.com/rvobserver/rvobserver/versioner"
)

func TestByStore(t *testing.T) {
	type cache struct{ position, latest versioner.Version }
	for name, test := range map[string]struct {
		caches []cache
		want   string
	}{
		"none":          {nil, "[]"},
		"one store":     {[]cache{{90, 100}, {5, 100}, {100, 100}}, "[[90 5 100]]"},
		"two stores":    {[]cache{{900, 1000}, {90, 100}, {1000, 1000}, {100, 100}}, "[[90 100] [900 1000]]"},
		"ahead of etcd": {[]cache{{120, 100}, {90, 100}, {110, 100}}, "[[90] [110] [120]]"},
	} {
		stores, err := ByStore(test.caches,
			func(c cache) versioner.Version { return c.position },
			func(c cache) (versioner.Version, error) { return c.latest, nil })
		positions := make([][]versioner.Version, len(stores))
		for i, store := range stores {
			for _, c := range store {
				positions[i] = append(positions[i], c.position)
			}
		}
		if got := fmt.Sprint(positions); err != nil || got != test.want {
			t.Errorf("%s: got %s and error %v, want %s", name, got, err, test.want)
		}
	}
}
