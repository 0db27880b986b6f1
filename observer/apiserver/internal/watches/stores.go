package watches

import (
	"context"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/proof"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	// A session must have lasted findStoreAfter to be worth the reads. A read that fails is tried again after findStoreRest.
	findStoreAfter, findStoreRest = time.Second, 5 * time.Second
	// Two stores may pass the same revision by chance, so one resource after another is looked at again.
	recheckEvery = 10 * time.Second
)

const (
	unknownStore = 0
	// noStore is for a cache that is ahead of etcd. Its reads show no store, and it needs no more audits.
	noStore = -1
)

// keepFindingStores learns which resources share an etcd. A kubeconfig does not show --etcd-servers-overrides.
func (s *schedule) keepFindingStores(ctx context.Context) {
	stores, rechecked := 0, time.Now()
	for pause := proof.AuditEvery; async.Pause(ctx, pause); {
		pause = proof.AuditEvery
		recheck := time.Since(rechecked) >= recheckEvery
		if recheck {
			rechecked = time.Now()
		}
		known, strangers := s.byStore(recheck)
		sure := true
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

// byStore returns one session of each known store, and those whose store is to be found: with recheck, also the one that was found first.
func (s *schedule) byStore(recheck bool) (known map[int]*Source, unknown []*Source) {
	s.mu.Lock()
	defer s.mu.Unlock()
	known = s.furthest()
	var oldest *Source
	for src, slot := range s.sources {
		switch {
		case src.Ahead.Err() != nil:
			slot.store = noStore
		case slot.store == unknownStore:
			if time.Since(slot.joined) >= findStoreAfter {
				unknown = append(unknown, src)
			}
		case recheck && known[slot.store] != src && (oldest == nil || slot.found.Before(s.sources[oldest].found)):
			oldest = src
		}
	}
	if oldest != nil {
		s.sources[oldest].found = time.Now()
		unknown = append(unknown, oldest)
	}
	return known, unknown
}

func (s *schedule) setStore(store int, sources ...*Source) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, src := range sources {
		if slot := s.sources[src]; slot != nil {
			slot.store, slot.found = store, time.Now()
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
		case before <= v && v <= after && sources[i].override() == reference.override():
			same = append(same, sources[i])
		default:
			others = append(others, sources[i])
		}
	}
	return same, others
}

// override names the store of a resource that the settings put in another etcd.
func (src *Source) override() string {
	if store := resource.Store(src.Scope.Resource); slices.Contains(src.of.cfg.OtherStores, store) {
		return store
	}
	return ""
}
