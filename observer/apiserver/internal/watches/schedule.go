package watches

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/proof"
	"github.com/rvobserver/rvobserver/versioner"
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
	// alerted holds for a moment after a cache was found ahead, and makes every resource active.
	// alert has room for one signal.
	alerted tier.Expiry
	alert   chan struct{}
	stop    context.CancelFunc

	mu sync.Mutex
	// sources has the oldest session first.
	sources []*Source
	// forLacking says that the last shared heartbeat went out of turn.
	forLacking bool
}

// scheduled is what the schedule knows of one session.
type scheduled struct {
	// The schedule's mutex guards these.
	lastBeat time.Time
	store    store
	// keepGrouping owns these: the result of its last consistent read, and when the next is due.
	latest     versioner.Version
	nextLatest time.Time
}

func startSchedule(cfg *Config) *schedule {
	s := &schedule{alert: make(chan struct{}, 1)}
	s.marks.byResource = map[tier.Resource]aheadMark{}
	s.heard.Store(new(time.Time))
	s.stop = cfg.Group.Go(func(ctx context.Context) {
		var running sync.WaitGroup
		defer running.Wait()
		running.Go(func() { s.keepGrouping(ctx) })
		s.run(ctx)
	})
	return s
}

func (s *schedule) join(src *Source) (leave func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sources = append(s.sources, src)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.sources = slices.DeleteFunc(s.sources, func(other *Source) bool { return other == src })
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
	for _, src := range s.sources {
		active := func() bool { return src.of.Watch.active() || !s.alerted.Passed() }
		// Until its store is known a cache needs audits of its own, but not while the others' get no answer either.
		needsOwn := src.store == store{} && src.Ahead.Err() == nil && !src.of.host.EtcdAnswers.Passed()
		audited := needsOwn || furthest[src.store] == src
		if !audited && !active() {
			// No audit will follow, so a question must not count on the last. One that comes just now is seen below.
			src.Audited.Extend(0)
		}
		if active() {
			src.beat()
		} else if idle = append(idle, src); !audited {
			continue
		}
		async.Signal(src.auditTurn)
	}
	// A cache that is short of a peer's event gets every other heartbeat, which shows if it passes that without it.
	lacking := slices.DeleteFunc(slices.Clone(idle), func(src *Source) bool {
		return src.PeersEvent() <= src.session.Position()
	})
	if s.forLacking = !s.forLacking && len(lacking) > 0; s.forLacking {
		idle = lacking
	}
	if len(idle) > 0 {
		slices.MinFunc(idle, func(a, b *Source) int { return a.lastBeat.Compare(b.lastBeat) }).beat()
	}
}

// The functions below run under the schedule's mutex.

func (src *Source) beat() {
	src.lastBeat = time.Now()
	async.Signal(src.of.beats)
}

// furthest returns the cache of each store with the highest position, of those that were not found ahead already.
// A tie stays with the oldest session, so that a silent etcd holds up one audit at a time.
func (s *schedule) furthest() map[store]*Source {
	furthest := map[store]*Source{}
	for _, src := range s.sources {
		best := furthest[src.store]
		if src.Ahead.Err() == nil && (best == nil || src.session.Position() > best.session.Position()) {
			furthest[src.store] = src
		}
	}
	return furthest
}
