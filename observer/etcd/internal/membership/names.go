package membership

import (
	"context"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/wire"
)

const resolveEvery = 5 * time.Second

// givenEndpoint is one of Config.Endpoints.
type givenEndpoint struct {
	wire.Endpoint
	// standsFor is itself, or an endpoint for each address if its name has several.
	standsFor []wire.Endpoint
	// resolving is set until the first lookup of its name has ended.
	resolving bool
}

// followName keeps to the addresses of a name. After a failed lookup they stay as they were.
func (cl *Cluster) followName(ctx context.Context, g *givenEndpoint) {
	for {
		addresses, err := g.Resolve(ctx)
		cl.update(func() {
			if g.resolving = false; err == nil {
				g.standsFor = addresses
				cl.markGiven()
			}
		})
		if !async.Pause(ctx, resolveEvery) {
			return
		}
	}
}

// markGiven makes the links of the given endpoints, and puts them first. The caller holds cl.mu.
func (cl *Cluster) markGiven() {
	var given []*link
	for _, g := range cl.given {
		for _, e := range g.standsFor {
			if l := cl.linkTo(e); !slices.Contains(given, l) {
				given = append(given, l)
			}
		}
	}
	for _, l := range cl.links {
		l.given = slices.Contains(given, l)
	}
	cl.links = append(given, slices.DeleteFunc(cl.links, func(l *link) bool { return l.given })...)
}
