package sandbox

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"
)

const (
	// From 3.6, etcd trims its log every 100 entries, whatever its snapshot count.
	trimEntries = 100
	// Binaries without a catch-up flag keep this many entries behind a snapshot.
	fixedCatchUpEntries = 5000
)

// OutrunLog fills the raft log until members that are now stopped can catch up only by
// snapshot. It needs Options.ShortLog and uses no revision. Holding a member does not do:
// the entries that were on their way arrive when it is released.
//
// etcd 3.4 and early 3.5 always keep 5,000 entries, so with those it takes a few seconds.
func (c *Cluster) OutrunLog(ctx context.Context) error {
	if !c.options.ShortLog {
		return errors.New("outrunning the log needs Options.ShortLog")
	}
	entries := 2 * (trimEntries + shortLogEntries)
	if slices.ContainsFunc(c.faultlessVoters(), func(m *Member) bool { return m.keepsLongLog(ctx) }) {
		entries += fixedCatchUpEntries
	}
	writes, ctx := errgroup.WithContext(ctx)
	writes.SetLimit(shortLogEntries)
	for range entries {
		writes.Go(func() error {
			_, err := c.Delete(ctx, probeKey)
			return err
		})
	}
	return writes.Wait()
}

func (m *Member) keepsLongLog(ctx context.Context) bool {
	m.mu.Lock()
	binary := m.binary
	m.mu.Unlock()
	return binary != "" && flagOf(ctx, binary, catchUpFlag) == ""
}
