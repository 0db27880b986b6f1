package diff

import (
	"context"
	"errors"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/membership"
	"github.com/rvobserver/rvobserver/observer/etcd/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/compare"
	"github.com/rvobserver/rvobserver/versioner"
)

// ListKeys gives the keys under a prefix as one voter holds them, and goes on with another if that fails.
func ListKeys(ctx context.Context, cluster *membership.Cluster, opts tier.DiffOptions, prefix string, each func(string, versioner.Version)) error {
	c := &comparison{Job: Job{Options: opts, Cluster: cluster}, tally: compare.Tally{}}
	c.connect(ctx, cluster.Roster())
	for cur := newCursor(prefix, fullPages); !cur.done; {
		voters, got := c.voters(), pages{}
		if len(voters) == 0 {
			return errNobodyLeft
		}
		err := c.read(ctx, voters[:1], got, func(ctx context.Context, r *reader) (wire.Page, error) {
			return r.Source.CurrentPage(ctx, cur.span())
		})
		if errors.Is(err, wire.ErrPageTooLarge) {
			cur.limit = lower(cur.limit)
		} else if err != nil {
			return err
		}
		for _, page := range got {
			for _, e := range page.Entries {
				each(e.Key, e.Version)
			}
			cur.advance(page)
		}
	}
	return nil
}
