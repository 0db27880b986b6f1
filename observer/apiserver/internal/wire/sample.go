package wire

import (
	"context"

	"github.com/rvobserver/rvobserver/versioner"
)

// CachedOnce is Cached, or Position if there is no name. It takes a refusal at its word, since through
// a balancer of requests the second try may reach another replica.
func (c *Conn) CachedOnce(ctx context.Context, s Scope, name string) (Metadata, versioner.Version, error) {
	r := s.probe()
	if name != "" {
		r = s.list(name)
	}
	r.optional = true
	if name != "" {
		return c.listOne(ctx, s, name, r.cached(1))
	}
	position, err := c.versionOf(ctx, r.cached(1))
	return Metadata{}, position, err
}

// StartOfAny returns the Process.Started of whichever replica answers, or zero if we may not know it.
func (c *Conn) StartOfAny(ctx context.Context) (int64, error) {
	started, err := c.started(ctx)
	if refused(err) {
		return 0, nil
	}
	return started, err
}
