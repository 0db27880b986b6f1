package sandbox

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"google.golang.org/protobuf/proto"
)

// A row of the database is one event. Its key is the revision, '_', the event's
// position within the revision and, for a delete, one more byte.
const putRowSize = 2*numberSize + 1

// AlterValue changes the value of the newest put of key in a stopped member's database, and
// nothing else. Let the member apply that put, then Stop it: a killed process may not have saved it.
func (m *Member) AlterValue(key, value string) error {
	return m.editRows(func(rows *bolt.Bucket) error {
		cursor := rows.Cursor()
		for row, stored := cursor.Last(); row != nil; row, stored = cursor.Prev() {
			var kv mvccpb.KeyValue
			if err := proto.Unmarshal(stored, &kv); err != nil {
				return err
			}
			if string(kv.Key) != key || len(row) != putRowSize {
				continue
			}
			kv.Value = []byte(value)
			altered, err := proto.Marshal(&kv)
			if err != nil {
				return err
			}
			return rows.Put(bytes.Clone(row), altered)
		}
		return fmt.Errorf("it holds no put of %q", key)
	})
}

// LoseLastRevision removes the newest revision from a stopped member's database and returns
// it. The member rejoins without an alarm, and numbers every later write one lower than its
// peers. As for AlterValue, let the member apply the write, then Stop it.
func (m *Member) LoseLastRevision() (revision int64, err error) {
	err = m.editRows(func(rows *bolt.Bucket) error {
		last, _ := rows.Cursor().Last()
		if last == nil {
			return errors.New("it holds no write")
		}
		prefix := bytes.Clone(last[:numberSize])
		for ; bytes.HasPrefix(last, prefix); last, _ = rows.Cursor().Last() {
			if err := rows.Delete(last); err != nil {
				return err
			}
		}
		_, err := binary.Decode(prefix, binary.BigEndian, &revision)
		return err
	})
	return revision, err
}

func (m *Member) editRows(edit func(*bolt.Bucket) error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.server != nil {
		return fmt.Errorf("stop %s before editing its database", m.Name)
	}
	db, err := bolt.Open(datadir.ToBackendFileName(m.dataDir), 0o600, &bolt.Options{Timeout: time.Minute, NoSync: true})
	if err == nil {
		err = errors.Join(db.Update(func(tx *bolt.Tx) error { return edit(tx.Bucket([]byte("key"))) }), db.Close())
	}
	if err != nil {
		return fmt.Errorf("edit the database of %s: %w", m.Name, err)
	}
	return nil
}
