package watches

import (
	"context"
	"time"

	"github.com/rvobserver/rvobserver/internal/async"
	"github.com/rvobserver/rvobserver/observer/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	// A session must have lasted findStoreAfter to be worth the reads. A read that fails is tried again after findStoreRest.
	findStoreAfter, findStoreRest = time.Second, 5 * time.Second
)

// keepFindingStores learns which resources share an etcd. A kubeconfig does not show --etcd-servers-overrides.
func (s *schedule) keepFindingStores(ctx context.Context) {
	for stores, pause := 0, auditEvery; feed.Pause(ctx, pause); {
		pause = auditEvery
		known, unknown := s.byStore()
		strangers, sure := unknown, true
		for store, reference := range known {
			same, others := sameStore(ctx, reference, strangers)
			s.setStore(store, same...)
			sure = sure && len(same)+len(others) == len(strangers)
			strangers = others
		}
		if len(strangers) > 0 {
			stores++
			s.setStore(stores, strangers[0])
		}
		if !sure {
			pause = findStoreRest
		}
	}
}

// byStore returns one session of each known store, and those whose store is to be found.
func (s *schedule) byStore() (known map[int]*Source, unknown []*Source) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for src, slot := range s.sources {
		if slot.store == 0 && time.Since(slot.joined) >= findStoreAfter && src.Ahead.Err() == nil {
			unknown = append(unknown, src)
		} else if slot.store == 0 && src.Ahead.Err() != nil {
			slot.store = -1 // Its reads show no store, and it needs no more audits.
		}
	}
	return s.furthest(), unknown
}

func (s *schedule) setStore(store int, sources ...*Source) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, src := range sources {
		if slot := s.sources[src]; slot != nil {
			slot.store = store
		}
	}
}

// sameStore splits the sessions by whether a consistent read of each falls between two of the reference.
// Those for which a read has failed are in neither part.
func sameStore(ctx context.Context, reference *Source, sources []*Source) (same, others []*Source) {
	if len(sources) == 0 {
		return nil, nil
	}
	read := func(src *Source) versioner.Version {
		v, _ := src.session.Latest(ctx) // Zero stands for the failure.
		return v
	}
	before := read(reference)
	if before == 0 {
		return nil, nil
	}
	between := async.Map(sources, read)
	after := read(reference)
	for i, v := range between {
		switch {
		case v == 0 || after < before:
		case before <= v && v <= after:
			same = append(same, sources[i])
		default:
			others = append(others, sources[i])
		}
	}
	return same, others
}
