package catalog

import (
	"errors"
	"slices"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
)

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

// Label names a resource in reports and metrics.
// Each version has its own cache, so a label must resolve to the one that it stands for.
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
		const tooMany = "%.80q stands for %d resources, but at most %d can be watched"
		return Configured{Spelling: spelling, Err: tier.Invalidf("resource", tooMany, spelling, len(e.Resources), limit)}
	}
	return Configured{Spelling: spelling, Expansion: e}
}
