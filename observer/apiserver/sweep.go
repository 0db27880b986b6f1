package apiserver

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/proof"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	// sweepWorkers bounds the resources that one replica is asked about at once, so a slow one gets fewer requests.
	sweepWorkers = 16
	// progressWithin is how long after its last proof a sweep is short of time, rather than held up by the replica.
	progressWithin = time.Second
)

// sweep is one replica in a question that needs many of its caches to be current, where none has a watch.
//
// Each cache is proved once. What can undo a proof is a restore of its store, so one cache
// of each store is then asked about as usual: it must reach the other replicas, and is audited until the verdict.
type sweep struct {
	parts allOrAny
	// skipsNone has caches built that do not exist. It is set if only custom resources may be read.
	skipsNone bool

	mu sync.Mutex
	// These go by the index of the part. working has the evidence of those that are under way, or have failed.
	proofs     map[int]cacheProof
	working    map[int]tier.Evidence
	lastProved time.Time
}

// cacheProof says that a cache was current after the question began.
type cacheProof struct {
	link *replicas.Link
	// revision is how far it or its store had got. It is zero if there is no cache, or the replica refuses it.
	revision versioner.Version
	refusal  error
}

func (s *sweep) Describe() tier.Identity { return s.parts.Describe() }

func (*sweep) Recall(tier.Claim) (tier.Evidence, bool) { return tier.Evidence{}, false }

func (s *sweep) Observe(ctx context.Context, c tier.Claim, report func(tier.Evidence)) {
	s.proofs = map[int]cacheProof{}
	for {
		link, err := s.parts[0].host.Verified(ctx)
		if err == nil {
			s.forgetBroken(link)
			err = s.observeOnce(ctx, c, report)
		}
		if ctx.Err() != nil || err != nil && !reportAndPause(ctx, err, report) {
			return
		}
	}
}

// forgetBroken keeps the proofs of a connection that has ended only if the next leads to the same process.
func (s *sweep) forgetBroken(now *replicas.Link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.working = map[int]tier.Evidence{}
	for i, p := range s.proofs {
		if p.link.Life().Err() != nil && now.Process.Started != 0 && now.Process == p.link.Process {
			p.link = now
		}
		s.proofs[i] = p
		grantedElsewhere := p.refusal != nil && s.parts[i].isGranted()
		if p.link.Life().Err() != nil || grantedElsewhere {
			delete(s.proofs, i)
		}
	}
}

// observeOnce returns when a proof may no longer hold.
func (s *sweep) observeOnce(ctx context.Context, c tier.Claim, report func(tier.Evidence)) error {
	valid, invalidate := context.WithCancel(ctx)
	defer invalidate()
	if err := s.proveAll(ctx, c, report); err != nil {
		return err
	} else if len(s.proofs) < len(s.parts) {
		<-ctx.Done() // The failure is final, and has been reported.
		return nil
	}

	if !s.skipsNone && !s.provedBuiltin() {
		// Replicas may have built different caches, and would then share no target.
		s.skipsNone = true
		s.mu.Lock()
		defer s.mu.Unlock()
		maps.DeleteFunc(s.proofs, func(_ int, p cacheProof) bool { return p.revision == 0 && p.refusal == nil })
		return nil
	}

	var forbidden []tier.Resource
	var refused []*member
	var refusal error
	for i, part := range s.parts {
		p := s.proofs[i]
		defer context.AfterFunc(p.link.Life(), invalidate)()
		if p.refusal != nil {
			refused = append(refused, part)
			defer context.AfterFunc(part.round.granted, invalidate)()
		}
		if wire.IsDenied(p.refusal) {
			forbidden, refusal = append(forbidden, part.resource), cmp.Or(refusal, p.refusal)
		}
	}
	report(tier.Evidence{State: tier.StatePending, Cause: cause.Unaudited, Conditions: tier.Conditions{
		SlowAfter: time.Now().Add(progressWithin),
	}})
	stores, err := s.onePerStore(valid, c)
	switch {
	case valid.Err() != nil:
		return nil
	case err != nil || len(stores) == 0:
		return cmp.Or(err, refusal, error(wire.Behind(cause.MayNotListAll)))
	}
	// Once etcd's counter has caught up, a new connection would not show that a cache was ahead.
	var ahead error
	stores.Observe(valid, c, func(e tier.Evidence) {
		if e.Cause.ReasonOr("") == string(cause.CacheAhead) {
			ahead = &feed.Break{State: e.State, Cause: e.Cause}
			invalidate()
		}
		e.Conditions.NotSuperseded = valid.Done()
		report(leavingOut(e, refused, forbidden))
	})
	<-valid.Done()
	return ahead
}

func (s *sweep) provedBuiltin() bool {
	for i, p := range s.proofs {
		if p.revision != 0 && !s.parts[i].resource.Custom {
			return true
		}
	}
	return false
}

// leavingOut has evidence name the forbidden resources, and lapse once another replica grants any that were refused.
func leavingOut(e tier.Evidence, refused []*member, forbidden []tier.Resource) tier.Evidence {
	combined := e.Recheck
	e.Recheck = func(e tier.Evidence) tier.Evidence {
		if slices.ContainsFunc(refused, (*member).isGranted) {
			return tier.Evidence{State: tier.StatePending}
		}
		if e = combined(e); len(forbidden) > 0 {
			e.Narrowed = cause.LeftOutForRights(cause.FirstFew(forbidden))
		}
		return e
	}
	return e
}

// proveAll returns an error if etcd is restored meanwhile.
func (s *sweep) proveAll(ctx context.Context, c tier.Claim, report func(tier.Evidence)) error {
	auditing, ctx := errgroup.WithContext(ctx)
	ctx, done := context.WithCancel(ctx)
	defer done()
	auditing.Go(func() error { return s.keepAuditingFurthest(ctx, c) })
	built := sync.OnceValues(func() (wire.Caches, *replicas.Link) { return s.builtCaches(ctx) })
	announce := func() {
		report(tier.Evidence{Recheck: func(tier.Evidence) tier.Evidence { return s.progress(c) }})
	}
	announce()
	var workers errgroup.Group
	workers.SetLimit(sweepWorkers)
	for i, part := range s.parts {
		s.mu.Lock()
		_, proved := s.proofs[i]
		s.mu.Unlock()
		if proved || ctx.Err() != nil {
			continue
		}
		if part.optional && part.resource.Custom && !s.skipsNone {
			if caches, link := built(); caches.Lacks(part.resource) {
				s.record(i, cacheProof{link: link})
				continue
			}
		}
		workers.Go(func() error {
			s.keepProving(ctx, i, c, func(e tier.Evidence) {
				s.mu.Lock()
				s.working[i] = e
				s.mu.Unlock()
				announce()
			})
			return nil
		})
	}
	_ = workers.Wait() // None returns an error.
	done()
	return auditing.Wait()
}

// keepAuditingFurthest finds a restore before etcd's counter can catch up.
// It is no evidence, so its other failures do not count.
func (s *sweep) keepAuditingFurthest(ctx context.Context, c tier.Claim) error {
	for async.Pause(ctx, proof.AuditEvery) {
		part, position := s.furthest()
		link, err := s.parts[0].host.Verified(ctx)
		if position != 0 && err == nil && errors.Is(link.Audit(ctx, part.scope(c), position), wire.ErrAhead) {
			return part.aheadOfEtcd()
		}
	}
	return nil
}

func (s *sweep) furthest() (part *member, position versioner.Version) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, candidate := range s.parts {
		if at := max(s.proofs[i].revision, s.working[i].Check().Position); at > position {
			part, position = candidate, at
		}
	}
	return part, position
}

func (m *member) aheadOfEtcd() error {
	return &feed.Break{State: tier.StateDiverged, Cause: cause.AheadOfEtcd.Within("in %s, %s", m.label)}
}

func (s *sweep) builtCaches(ctx context.Context) (caches wire.Caches, link *replicas.Link) {
	for {
		link, err := s.parts[0].host.Verified(ctx)
		if err == nil {
			caches, err = link.Caches(ctx, time.Now())
		}
		if !wire.IsBroken(err) || !reportAndPause(ctx, err, func(tier.Evidence) {}) {
			return caches, link
		}
	}
}

func (s *sweep) record(i int, p cacheProof) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.proofs[i], s.lastProved = p, time.Now()
	delete(s.working, i)
}

func (s *sweep) keepProving(ctx context.Context, i int, c tier.Claim, report func(tier.Evidence)) {
	part := s.parts[i]
	for {
		p, err := part.proveCurrent(ctx, c, report)
		code := wire.StatusOf(err).Code
		switch refused := code == http.StatusForbidden || code == http.StatusNotFound; {
		case err == nil:
			part.round.grant()
		case refused && part.optional && !part.isGranted() && p.link != nil:
			p.refusal = err
		case ctx.Err() == nil && reportAndPause(ctx, err, report):
			continue
		default:
			return
		}
		s.record(i, p)
		return
	}
}

// progress is what the sweep has found so far.
func (s *sweep) progress(c tier.Claim) tier.Evidence {
	s.mu.Lock()
	defer s.mu.Unlock()
	var parts allOrAny
	var each []tier.Evidence
	for _, i := range slices.Sorted(maps.Keys(s.working)) {
		parts, each = append(parts, s.parts[i]), append(each, s.working[i].Check())
	}
	e := tier.Evidence{State: tier.StatePending}
	if len(parts) > 0 {
		e = parts.decisive(c, each)
		e.ShownPerResource = nil
	}
	queued := len(s.proofs)+len(s.working) < len(s.parts)
	moving := queued && time.Since(s.lastProved) < progressWithin
	if e.State == tier.StatePending && len(s.proofs) > 0 || e.State == tier.StateBehind && moving {
		return tier.Evidence{State: tier.StatePending, Cause: cause.StillQueued}
	}
	return e
}

// onePerStore returns a part for each etcd that the proved caches are of, whose audits cover them all.
func (s *sweep) onePerStore(ctx context.Context, c tier.Claim) (allOrAny, error) {
	reached := func(i int) versioner.Version { return s.proofs[i].revision }
	cached := slices.DeleteFunc(slices.Sorted(maps.Keys(s.proofs)), func(i int) bool { return reached(i) == 0 })
	stores, err := proof.ByStore(cached, reached, func(i int) (revision versioner.Version, err error) {
		link, scope := s.proofs[i].link, s.parts[i].scope(c)
		var reading sync.WaitGroup
		reading.Go(func() { revision, err = link.Latest(ctx, scope) })
		// The consistent read of a cache that is ahead shows no store.
		auditErr := link.Audit(ctx, scope, reached(i))
		if reading.Wait(); errors.Is(auditErr, wire.ErrAhead) {
			return 0, s.parts[i].aheadOfEtcd()
		}
		return revision, cmp.Or(auditErr, err)
	})
	var parts allOrAny
	for _, store := range stores {
		// Every replica has the caches of built-in resources, so each picks the same one, and they share a target.
		builtin := slices.IndexFunc(store, func(i int) bool { return !s.parts[i].resource.Custom })
		first := *s.parts[store[max(builtin, 0)]]
		for _, i := range store {
			first.covers = max(first.covers, reached(i))
		}
		parts = append(parts, &first)
	}
	return parts, err
}

// proveCurrent returns once the cache has reached the claim's version, or for latest a consistent read of its own.
func (m *member) proveCurrent(ctx context.Context, c tier.Claim, report func(tier.Evidence)) (cacheProof, error) {
	p, err := m.tier.poll(ctx, m.host, m.scope(c))
	if err != nil {
		return cacheProof{}, err
	}
	defer p.Stop()
	proved := cacheProof{link: p.Link}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.Context(), cancel)()
	alone := *m
	alone.round = newRound()
	a := alone.newAttempt(p.Cache, p, c, func(e tier.Evidence) {
		e.Conditions.SessionLive = p
		report(e)
	})
	var currentTo versioner.Version
	if c.Latest {
		_, currentTo, err = a.currentForScope(ctx)
	} else {
		_, currentTo, err = a.catchUp(ctx, c.Version)
	}
	if err == nil {
		_, err = a.ifServed(ctx, byPosition()) // Without a name, that is only the wait for admission policies.
	}
	switch {
	case p.Ahead.Err() != nil:
		return proved, wire.ErrAhead
	case err != nil:
		return proved, cmp.Or(context.Cause(p.Context()), err)
	}
	proved.revision = max(currentTo, p.Position())
	return proved, p.Link.AwaitOneProcess(ctx)
}
