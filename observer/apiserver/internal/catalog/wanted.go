package catalog

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
)

const (
	// resolveEvery is how often a configured resource is looked up, since it may be defined later or anew.
	resolveEvery = 2 * time.Second
	tickEvery    = 250 * time.Millisecond
)

// Configured is an entry of Config.Resources. Until it is resolved, Err may say why not.
type Configured struct {
	Spelling string
	Expansion
	Err error
}

// Wanted is the resources of a question.
type Wanted struct {
	// Optional holds those that only resource.Every stands for. They are left out if no replica lets us read them.
	Named, Optional, Uneven []tier.Resource
	// Wait, if set, says why they are not known yet.
	Wait *cause.Cause
}

// LeftOut says what a yes about them does not cover.
func (w Wanted) LeftOut(forbidden []tier.Resource) (why []*cause.Cause) {
	if len(forbidden) > 0 {
		why = append(why, cause.LeftOutForRights(cause.FirstFew(forbidden)))
	}
	if len(w.Uneven) > 0 {
		why = append(why, cause.LeftOutUneven(cause.FirstFew(w.Uneven)))
	}
	return why
}

// Configured returns what Config.Resources mean at present. The caller must not change it.
func (cat *Catalog) Configured() []Configured { return cat.view().configured }

// Label names a resource in reports and metrics. Each version has its own cache, so a label must resolve to the one that it stands for.
func (cat *Catalog) Label(r tier.Resource) string {
	if usual, known := cat.Entries().Find(r.String()); known && usual.Resource != r {
		return r.Plural + "." + r.Version + "." + r.Group
	}
	return r.String()
}

// Want returns, from memory, the resources of a claim: its own, those of its category, or else the configured ones.
func (cat *Catalog) Want(c tier.Claim, view *replicas.View) (want Wanted, _ error) {
	if c.Resolved.Plural != "" {
		return Wanted{Named: []tier.Resource{c.Resolved}}, nil
	}
	entries := cat.Configured()
	if c.Resource != "" {
		entries = []Configured{cat.expand(c.Resource, view)}
	}
	for _, e := range entries {
		switch {
		case errors.Is(e.Err, tier.ErrInvalid) && c.Resource != "":
			return want, e.Err
		case errors.Is(e.Err, tier.ErrInvalid):
			// The fault is in the settings, so the question is not called invalid.
			return want, cause.New("--%s", e.Err.Error())
		case e.Err != nil:
			return Wanted{Wait: cause.New("%s", e.Err.Error())}, nil
		case len(e.Resources) == 0 && c.Resource != "":
			return Wanted{Wait: cause.NothingListed}, nil
		case len(e.Resources) == 0:
			return Wanted{Wait: cause.LookingUp}, nil
		}
		list := &want.Named
		if IsEvery(e.Spelling) {
			list, want.Uneven = &want.Optional, e.Uneven
		}
		for _, r := range e.Resources {
			if !c.Latest && slices.Contains(cat.cfg.OtherStores, resource.Store(r)) {
				return want, tier.Invalidf("resource", "%s", cause.InOtherStore(r.String()))
			}
			if !slices.Contains(*list, r) && (r.Namespaced || c.Namespace == "" || list == &want.Named) {
				*list = append(*list, r)
			}
		}
	}
	want.Optional = slices.DeleteFunc(want.Optional, func(r tier.Resource) bool { return slices.Contains(want.Named, r) })
	return want, nil
}

// expand gives what a category stands for, or resource.Every, within the limit.
func (cat *Catalog) expand(spelling string, view *replicas.View) Configured {
	if IsEvery(spelling) && cat.cfg.Limit > 0 {
		return Configured{Spelling: spelling, Err: tier.Invalidf("resource", "%s", cause.EveryNotServed)}
	}
	e := cat.Expand(spelling, view)
	if limit := cat.cfg.Limit; limit > 0 && len(e.Resources) > limit {
		return Configured{Spelling: spelling, Err: tier.Invalidf("resource", "%.80q stands for %d resources, but at most %d can be watched", spelling, len(e.Resources), limit)}
	}
	return Configured{Spelling: spelling, Expansion: e}
}

// Tick returns a channel that is closed when more is known, or else within a moment, for a question that must ask again.
func (cat *Catalog) Tick() <-chan struct{} { return cat.view().tick }

func (cat *Catalog) keepTicking(ctx context.Context) {
	for ctx.Err() == nil {
		members := cat.set.View()
		cat.mu.Lock()
		async.Broadcast(&cat.now.tick)
		learnt := cat.now.replaced
		cat.mu.Unlock()
		select {
		case <-members.Changed:
		case <-learnt:
		case <-time.After(tickEvery):
		case <-ctx.Done():
		}
	}
}

// keepResolving keeps the i-th of the configured resources up to date.
func (cat *Catalog) keepResolving(ctx context.Context, i int) {
	for {
		tick := cat.Tick()
		old := cat.Configured()[i]
		next := cat.lookUp(ctx, old.Spelling)
		// What was resolved once stays so while the replicas are down.
		if next.Err != nil && len(old.Resources) == 0 || len(next.Resources) > 0 && !next.Equal(old.Expansion) {
			next.Spelling = old.Spelling
			cat.mu.Lock()
			cat.now.configured = slices.Clone(cat.now.configured)
			cat.now.configured[i] = next
			async.Broadcast(&cat.now.replaced)
			cat.mu.Unlock()
		}
		if next.Err != nil || len(next.Resources) > 0 {
			tick = nil
		}
		select {
		case <-tick:
		case <-time.After(resolveEvery):
		case <-ctx.Done():
			return
		}
	}
}

func (cat *Catalog) lookUp(ctx context.Context, spelling string) Configured {
	ctx, cancel := context.WithTimeout(ctx, observer.DefaultTimeout)
	defer cancel()
	switch c, err := cat.Resolve(ctx, tier.Claim{Resource: spelling}); {
	case err != nil:
		return Configured{Err: err}
	case c.Resolved.Plural == "":
		return cat.expand(spelling, cat.set.View())
	case c.Resolved.Version == "":
		return Configured{Err: Unresolved(spelling, nil)}
	default:
		return Configured{Expansion: Expansion{Resources: []tier.Resource{c.Resolved}}}
	}
}
