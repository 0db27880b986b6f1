package proof

import (
	"context"
	"testing"

	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/versioner"
)

// reads holds the versions that a replica answers with. Zero is an absent object.
type reads struct{ cached, position, storedAgain versioner.Version }

func (r reads) Cached(context.Context, wire.Scope, string) (wire.Metadata, versioner.Version, error) {
	return wire.Metadata{Version: r.cached}, r.position, nil
}

func (r reads) Stored(context.Context, wire.Scope, string) (wire.Metadata, error) {
	return wire.Metadata{Version: r.storedAgain}, nil
}

func TestCompareObject(t *testing.T) {
	const before, after = 10, 20
	for name, test := range map[string]struct {
		stored versioner.Version
		then   reads
		want   Outcome
	}{
		"the same":                           {15, reads{15, 15, 15}, Equal},
		"an update is on its way":            {15, reads{5, 14, 15}, Lags},
		"a create is on its way":             {15, reads{0, 14, 15}, Lags},
		"a missed update":                    {15, reads{5, 15, 15}, Wrong},
		"a missed create":                    {15, reads{0, 16, 15}, Wrong},
		"a write that etcd has lost":         {15, reads{18, 18, 15}, Wrong},
		"updated meanwhile":                  {15, reads{18, 18, 18}, Rewritten},
		"deleted meanwhile":                  {15, reads{0, 18, 0}, Rewritten},
		"absent from both":                   {0, reads{0, 20, 0}, Equal},
		"absent from a quiet cache":          {0, reads{0, 10, 0}, Equal},
		"made meanwhile, and not yet cached": {0, reads{0, 10, 15}, Rewritten},
		"made meanwhile, and deleted again":  {0, reads{15, 20, 0}, Rewritten},
		"a delete is on its way":             {0, reads{5, 19, 0}, Lags},
		"a missed delete":                    {0, reads{10, 20, 0}, Wrong},
	} {
		o := Object{Stored: wire.Metadata{Version: test.stored}, Before: before, After: after}
		if err := o.Compare(t.Context(), test.then); err != nil || o.Outcome != test.want {
			t.Errorf("%s: got outcome %d and error %v, want %d", name, o.Outcome, err, test.want)
		}
	}
}
