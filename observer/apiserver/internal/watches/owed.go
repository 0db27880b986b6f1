package watches

import (
	"maps"
	"sync"

	"github.com/rvobserver/rvobserver/versioner"
)

// maxOwed bounds the memory for a replica that is far behind, or down.
const maxOwed = 4096

// owed holds, for each object, the last event that another replica's watch has shown. This replica's must show it too.
// It outlives the sessions of both, since an event may be lost just as one of them breaks.
type owed struct {
	mu    sync.Mutex
	byKey map[string]versioner.Version
	// after is where this replica's watch has run from without a gap. Nothing earlier is owed.
	after versioner.Version
}

func (o *owed) add(key string, v versioner.Version) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if old, known := o.byKey[key]; v > max(old, o.after) && (known || len(o.byKey) < maxOwed) {
		o.byKey[key] = v
	}
}

// settle takes an object off, unless a later event is owed.
func (o *owed) settle(key string, v versioner.Version) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.byKey[key] <= v {
		delete(o.byKey, key)
	}
}

func (o *owed) startAfter(v versioner.Version) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.after = v
	maps.DeleteFunc(o.byKey, func(_ string, event versioner.Version) bool { return event <= v })
}

// through returns the events up to v, and the version of the last.
func (o *owed) through(v versioner.Version) (events []suspect, last versioner.Version) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for key, event := range o.byKey {
		if event <= v {
			events, last = append(events, suspect{key: key, version: event}), max(last, event)
		}
	}
	return events, last
}
