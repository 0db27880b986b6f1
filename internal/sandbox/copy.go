package sandbox

import (
	"context"
	"fmt"
	"os"
	"slices"
)

// Copies restarts the only member of a cluster, and starts so many copies of its data on other ports. Each is a
// cluster of its own with the same ids, as when one snapshot is restored on several hosts with default flags.
// They are not among the cluster's Members, and end with it.
func (m *Member) Copies(ctx context.Context, n int) (copies []*Member, _ error) {
	c := m.cluster
	m.Stop()
	for range n {
		other, err := c.newMember()
		if err != nil {
			return nil, err
		}
		other.Name, other.ID, other.peerURL, other.advertised = m.Name, m.ID, m.peerURL, slices.Clone(m.advertised)
		other.removed.Store(true)
		c.register(other)
		if err := os.CopyFS(other.dataDir, os.DirFS(m.dataDir)); err != nil {
			return nil, fmt.Errorf("copy %s: %w", m.Name, err)
		}
		copies = append(copies, other)
	}
	for _, each := range append([]*Member{m}, copies...) {
		if err := each.Start(ctx); err != nil {
			return nil, err
		}
	}
	return copies, nil
}
