package kube

import (
	"bytes"
	"slices"
	"sync"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
)

// DropEvent hides from this replica the next watch event of an etcd key, such as
// /registry/configmaps/default/prices. Its cache misses that write and goes on with later ones.
// An earlier write of the key that is still on its way would be dropped instead, so wait for it first.
func (r *Replica) DropEvent(key string) {
	r.relay.edits.add(key, func(*mvccpb.Event) bool { return false })
}

// AlterEvent is DropEvent, but delivers the event with a text in its value replaced. The two texts must
// be equally long, since built-in objects are stored as protobuf.
func (r *Replica) AlterEvent(key, from, to string) {
	r.relay.edits.add(key, func(e *mvccpb.Event) bool {
		e.Kv.Value = bytes.ReplaceAll(e.Kv.Value, []byte(from), []byte(to))
		return true
	})
}

// eventEdits holds at most one edit for each key, until an event of that key uses it up.
type eventEdits struct {
	mu    sync.Mutex
	byKey map[string]func(*mvccpb.Event) (keep bool)
}

func (e *eventEdits) add(key string, edit func(*mvccpb.Event) (keep bool)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.byKey == nil {
		e.byKey = map[string]func(*mvccpb.Event) bool{}
	}
	e.byKey[key] = edit
}

// apply edits a response, and reports whether to send it. One that has lost all its events would be
// taken for a progress notification.
func (e *eventEdits) apply(response *etcdserverpb.WatchResponse) bool {
	if len(response.Events) == 0 {
		return true
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	response.Events = slices.DeleteFunc(response.Events, func(event *mvccpb.Event) bool {
		key := string(event.Kv.Key)
		edit, ok := e.byKey[key]
		delete(e.byKey, key)
		return ok && !edit(event)
	})
	return len(response.Events) > 0
}
