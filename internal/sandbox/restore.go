package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.uber.org/zap"
)

// RestoreOptions are the flags of etcdutl's restore that bear on revisions.
type RestoreOptions struct {
	// BumpRevision is added to the snapshot's revision, and all before the sum is marked
	// as compacted: --bump-revision with --mark-compacted, which etcd only takes together.
	BumpRevision uint64
}

// Snapshot saves every write so far to a new file in the cluster's directory.
func (c *Cluster) Snapshot(ctx context.Context) (path string, err error) {
	err = c.onLeader(ctx, "take a snapshot", func(ctx context.Context, leader *clientv3.Client) error {
		if _, err := leader.Get(ctx, probeKey); err != nil { // a new leader may have writes to apply
			return err
		}
		stream, err := leader.Snapshot(ctx)
		if err != nil {
			return err
		}
		defer func() { _ = stream.Close() }()
		file, err := os.CreateTemp(c.Dir, "snapshot-*.db")
		if err != nil {
			return finalError{err}
		}
		path = file.Name()
		_, err = io.Copy(file, stream)
		return errors.Join(err, file.Close())
	})
	return path, err
}

// Restore kills every member, replaces its data with the snapshot, and starts it again
// without peer faults. Ports and ids stay as they were, unless the membership has changed
// since Start: then all members become voters, and the cluster and added members get new ids.
func (c *Cluster) Restore(ctx context.Context, path string, options RestoreOptions) error {
	if _, err := os.Stat(path); err != nil {
		return fmt.Errorf("restore: %w", err)
	}
	for _, m := range c.Members() {
		m.Kill()
	}
	// Raft messages from before the restore carry the same ids, and would crash the new members.
	for _, m := range c.Members() {
		m.proxy.cut()
		m.Release()
	}
	for _, m := range c.Members() {
		if err := m.restore(path, options); err != nil {
			return fmt.Errorf("restore %s: %w", m.Name, err)
		}
	}
	if err := c.StartAll(ctx); err != nil {
		return err
	}
	return c.learnID(ctx)
}

func (m *Member) restore(path string, options RestoreOptions) error {
	if err := os.RemoveAll(m.dataDir); err != nil {
		return err
	}
	if id := m.initialID(); id != m.ID {
		m.cluster.mu.Lock()
		m.ID = id
		m.cluster.mu.Unlock()
	}
	m.learner.Store(false)
	return snapshot.NewV3(zap.NewNop()).Restore(snapshot.RestoreConfig{
		SnapshotPath: path, Name: m.Name, OutputDataDir: m.dataDir, PeerURLs: []string{m.peerURL},
		InitialCluster: m.cluster.initialCluster(), InitialClusterToken: clusterToken,
		RevisionBump: options.BumpRevision, MarkCompacted: options.BumpRevision > 0,
	})
}
