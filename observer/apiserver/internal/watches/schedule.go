package watches

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/proof"
)

// activeFor is how long after a question from memory a resource keeps its own heartbeats and audits, for the next.
const activeFor = 2 * time.Second

// schedule gives out one replica's heartbeats and audits, so that their number does not grow with its resources.
//
// A resource that is being asked about gets both at every tick. The idle ones share one heartbeat, in rotation, and
// one audit for each store, which goes to the cache that is furthest: if that is not ahead of etcd, none is.
// The shared audit only finds faults. It is no evidence, so a yes always rests on an audit of its own resource.
type schedule struct {
	marks aheadMarks
	// heard is when any session's read was last answered.
	heard atomic.Pointer[time.Time]
	// alerted holds for a moment after a cache was found ahead, and makes every resource active. alert has room for one signal.
	alerted tier.Expiry
	alert   chan struct{}
	stop    context.CancelFunc

	mu      sync.Mutex
	sources map[*Source]*slot
	// forLacking says that the last shared heartbeat went out of turn.
	forLacking bool
}

// slot is what the schedule knows of one session. The schedule's mutex guards it.
type slot struct {
	joined, lastBeat time.Time
	// store is equal among resources that were found to be in one etcd, and found is when that was.
	store int
	found time.Time
}

func startSchedule(cfg *Config) *schedule {
	s := &schedule{sources: map[*Source]*slot{}, alert: make(chan struct{}, 1)}
	s.marks.byResource = map[tier.Resource]aheadMark{}
	s.heard.Store(new(time.Time))
	s.stop = cfg.Group.Go(func(ctx context.Context) {
		var running sync.WaitGroup
		defer running.Wait()
		running.Go(func() { s.keepFindingStores(ctx) })
		s.run(ctx)
	})
	return s
}

func (s *schedule) join(src *Source) (leave func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sources[src] = &slot{joined: time.Now()}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.sources, src)
	}
}

func (s *schedule) lastHeard() time.Time { return *s.heard.Load() }

// auditAll looks at every cache now, before etcd's counter can catch up with any that is ahead.
func (s *schedule) auditAll() {
	s.alerted.Extend(activeFor)
	async.Signal(s.alert)
}

func (s *schedule) run(ctx context.Context) {
	ticker := time.NewTicker(proof.AuditEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-s.alert:
		case <-ctx.Done():
			return
		}
		s.tick()
	}
}

func (s *schedule) tick() {
	s.mu.Lock()
	defer s.mu.Unlock()
	furthest := s.furthest()
	var idle []*Source
	for src, slot := range s.sources {
		active := func() bool { return src.of.Watch.active() || !s.alerted.Passed() }
		// Until its store is known a cache needs audits of its own, but not while the others' get no answer either.
		audited := furthest[slot.store] == src || slot.store == unknownStore && !src.of.host.EtcdAnswers.Passed()
		if !audited && !active() {
			// No audit will follow, so a question must not count on the last. One that comes just now is seen below.
			src.Audited.Extend(0)
		}
		if active() {
			s.beat(src)
		} else if idle = append(idle, src); !audited {
			continue
		}
		async.Signal(src.auditTurn)
	}
	// A cache's position is what shows that it has passed a peer's event without it, so such ones get every other heartbeat.
	lacking := slices.DeleteFunc(slices.Clone(idle), func(src *Source) bool { return src.PeersEvent() <= src.session.Position() })
	s.forLacking = !s.forLacking && len(lacking) > 0
	if s.forLacking {
		idle = lacking
	}
	if len(idle) > 0 {
		s.beat(slices.MinFunc(idle, s.byLastBeat))
	}
}

// The functions below run under the schedule's mutex.

func (s *schedule) byLastBeat(a, b *Source) int {
	return s.sources[a].lastBeat.Compare(s.sources[b].lastBeat)
}

func (s *schedule) beat(src *Source) {
	s.sources[src].lastBeat = time.Now()
	async.Signal(src.of.beats)
}

// furthest returns the cache of each store with the highest position, of those that were not found ahead already.
func (s *schedule) furthest() map[int]*Source {
	// The order keeps a tie with one resource, so that a silent etcd holds up one audit at a time.
	oldestFirst := slices.SortedFunc(maps.Keys(s.sources), func(a, b *Source) int { return s.sources[a].joined.Compare(s.sources[b].joined) })
	furthest := map[int]*Source{}
	for _, src := range oldestFirst {
		store := s.sources[src].store
		if best := furthest[store]; store != unknownStore && src.Ahead.Err() == nil && (best == nil || src.session.Position() > best.session.Position()) {
			furthest[store] = src
		}
	}
	return furthest
}
