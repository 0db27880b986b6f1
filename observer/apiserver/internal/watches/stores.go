package watches

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/proof"
	"github.com/rvobserver/rvobserver/versioner"
)

// Two stores may be at about the same revision by chance, so each is read again after regroupAfter.
const regroupAfter, retryAfter = 2 * time.Minute, 5 * time.Second

// store is equal among the caches that were found to be in one etcd. Its zero value is an unknown one.
type store struct {
	group int
	// override names a resource that the settings put in another etcd.
	override string
}

// keepGrouping learns which resources share an etcd. It goes by consistent reads,
// since a quiet cache may rest at a version that another store has passed.
func (s *schedule) keepGrouping(ctx context.Context) {
	readLatest := func(src *Source) (_ versioner.Version, err error) {
		src.nextLatest = time.Now().Add(regroupAfter)
		if src.latest, err = src.session.Latest(ctx); err != nil {
			src.nextLatest = time.Now().Add(retryAfter)
		}
		return src.latest, err
	}
	for async.Pause(ctx, proof.AuditEvery) {
		s.mu.Lock()
		sources := slices.DeleteFunc(slices.Clone(s.sources), func(src *Source) bool { return src.Ahead.Err() != nil })
		s.mu.Unlock()
		due := slices.DeleteFunc(slices.Clone(sources), func(src *Source) bool {
			return time.Now().Before(src.nextLatest)
		})
		if len(due) == 0 {
			continue
		}
		var reading sync.WaitGroup
		for _, src := range due {
			reading.Go(func() { _, _ = readLatest(src) }) // A failure leaves latest at zero.
		}
		reading.Wait()
		sources = slices.DeleteFunc(sources, func(src *Source) bool { return src.latest == 0 })
		groups, err := proof.ByStore(sources, func(src *Source) versioner.Version { return src.latest }, readLatest)
		if err == nil {
			s.setStores(groups)
		}
	}
}

func (s *schedule) setStores(groups [][]*Source) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, src := range s.sources {
		src.store = store{}
	}
	for i, group := range groups {
		for _, src := range group {
			src.store.group = i + 1
			if name := resource.Store(src.Scope.Resource); slices.Contains(src.of.cfg.OtherStores, name) {
				src.store.override = name
			}
		}
	}
}
