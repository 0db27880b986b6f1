package sandbox

import (
	"context"
	"encoding/binary"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"
)

// Load adds so many new keys, each at a revision of its own. It stops the members and writes
// to their databases, which for a large store is far quicker than raft. Nobody else may write meanwhile.
func (c *Cluster) Load(ctx context.Context, keys int, entry func(i int) (key, value string)) error {
	if err := c.WaitHealthy(ctx); err != nil {
		return err
	}
	last, err := c.Member(0).Revision(ctx)
	if err != nil {
		return err
	}
	for _, m := range c.Members() {
		m.Stop()
	}
	const batch = 20_000 // bbolt keeps a transaction in memory
	for _, m := range c.Members() {
		for from := 0; from < keys; from += batch {
			err := m.editRows(func(rows *bolt.Bucket) (err error) {
				rows.FillPercent = 1
				for i := from; i < min(from+batch, keys) && err == nil; i++ {
					key, value := entry(i)
					err = create(rows, last+1+int64(i), key, value)
				}
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	return c.StartAll(ctx)
}

func create(rows *bolt.Bucket, revision int64, key, value string) error {
	kv := &mvccpb.KeyValue{Key: []byte(key), Value: []byte(value), Version: 1}
	kv.CreateRevision, kv.ModRevision = revision, revision
	stored, err := proto.Marshal(kv)
	if err != nil {
		return err
	}
	row := append(binary.BigEndian.AppendUint64(nil, uint64(revision)), '_')
	return rows.Put(binary.BigEndian.AppendUint64(row, 0), stored)
}
