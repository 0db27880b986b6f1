package catalog

import (
	"context"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/tier"
)

const (
	// resolveEvery is how often a configured resource is looked up, since it may be defined later or anew.
	resolveEvery   = 2 * time.Second
	resolveTimeout = 5 * time.Second
)

// Configured is an entry of Config.Resources. Until it is resolved, Err may say why not.
type Configured struct {
	Spelling string
	Expansion
	Err error
}

// Configured returns what Config.Resources mean at present. The caller must not change it.
func (cat *Catalog) Configured() []Configured { return cat.view().configured }

// keepResolving keeps the i-th of the configured resources up to date.
func (cat *Catalog) keepResolving(ctx context.Context, i int) {
	for {
		tick := cat.Tick()
		old := cat.Configured()[i]
		next := cat.lookUp(ctx, old.Spelling)
		// What was resolved once stays so while the replicas are down.
		neverResolved := next.Err != nil && len(old.Resources) == 0
		if changed := len(next.Resources) > 0 && !next.Equal(old.Expansion); changed || neverResolved {
			next.Spelling = old.Spelling
			cat.update(func(v *view) {
				v.configured = slices.Clone(v.configured)
				v.configured[i] = next
			})
		}
		if next.Err != nil || len(next.Resources) > 0 {
			tick = nil
		}
		select {
		case <-tick:
		case <-time.After(resolveEvery):
		case <-ctx.Done():
			return
		}
	}
}

func (cat *Catalog) lookUp(ctx context.Context, spelling string) Configured {
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	switch c, err := cat.Resolve(ctx, tier.Claim{Resource: spelling}); {
	case err != nil:
		return Configured{Err: err}
	case c.Resolved.Plural == "":
		return cat.expand(spelling, cat.set.View())
	case c.Resolved.Version == "":
		return Configured{Err: Unresolved(spelling, nil)}
	default:
		return Configured{Expansion: Expansion{Resources: []tier.Resource{c.Resolved}}}
	}
}
