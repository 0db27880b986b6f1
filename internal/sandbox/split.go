package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
)

// SplitOff restarts the member with --force-new-cluster. It keeps its ids and its revision, and
// lists only itself. The others go on without it, and list it still.
func (m *Member) SplitOff(ctx context.Context) error {
	m.Stop()
	m.Hold() // it would tell the others that they were removed, and they would exit
	if err := os.CopyFS(m.beforeSplit(), os.DirFS(m.dataDir)); err != nil {
		return fmt.Errorf("split off %s: %w", m.Name, err)
	}
	m.alone.Store(true)
	defer m.alone.Store(false)
	return m.Start(ctx)
}

// Rejoin ends SplitOff. The member starts from the data that it had before, as if it had only been down.
func (m *Member) Rejoin(ctx context.Context) error {
	if _, err := os.Stat(m.beforeSplit()); err != nil {
		return fmt.Errorf("%s is not split off: %w", m.Name, err)
	}
	m.Kill()
	if err := errors.Join(os.RemoveAll(m.dataDir), os.Rename(m.beforeSplit(), m.dataDir)); err != nil {
		return fmt.Errorf("rejoin %s: %w", m.Name, err)
	}
	for _, peer := range m.cluster.Members() {
		peer.proxy.cut() // what it sent as a cluster of its own must never arrive
	}
	m.Release()
	return m.Start(ctx)
}

func (m *Member) beforeSplit() string { return m.dataDir + ".before-split" }
