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

// DropKey removes every event of key from a stopped member's database. The member keeps its revision
// unless the key was the only one written at the newest.
func (m *Member) DropKey(key string) error {
	return m.editRows(func(rows *bolt.Bucket) error {
		var found [][]byte
		err := rows.ForEach(func(row, stored []byte) error {
			var kv mvccpb.KeyValue
			err := proto.Unmarshal(stored, &kv)
			if string(kv.Key) == key {
				found = append(found, bytes.Clone(row))
			}
			return err
		})
		if len(found) == 0 {
			return errors.Join(err, fmt.Errorf("it holds no event of %q", key))
		}
		for _, row := range found {
			err = errors.Join(err, rows.Delete(row))
		}
		return err
	})
}

// AddKey gives a stopped member's database a key that nobody wrote, as one more put of its newest revision.
func (m *Member) AddKey(key, value string) error {
	return m.editRows(func(rows *bolt.Bucket) error {
		last, _ := rows.Cursor().Last()
		if last == nil {
			return errors.New("it holds no write")
		}
		revision, position := int64(binary.BigEndian.Uint64(last)), binary.BigEndian.Uint64(last[numberSize+1:])
		stored, err := proto.Marshal(&mvccpb.KeyValue{Key: []byte(key), Value: []byte(value), CreateRevision: revision, ModRevision: revision, Version: 1})
		if err != nil {
			return err
		}
		return rows.Put(binary.BigEndian.AppendUint64(bytes.Clone(last[:numberSize+1]), position+1), stored)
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
