package catalog

import (
	"context"
	"slices"
	"strings"

	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

// Expansion is what a category stands for, or resource.Every.
type Expansion struct {
	// Resources is empty until the replicas have said what they serve.
	Resources []tier.Resource
	// Uneven holds what resource.Every leaves out because only some replicas serve it.
	Uneven []tier.Resource
}

// Equal reports whether the two hold the same.
func (e Expansion) Equal(other Expansion) bool {
	return slices.Equal(e.Resources, other.Resources) && slices.Equal(e.Uneven, other.Uneven)
}

// IsEvery reports whether a spelling is resource.Every.
func IsEvery(spelling string) bool { return strings.TrimSpace(spelling) == resource.Every }

// IsSeveral reports whether a spelling is known to stand for several resources.
func (cat *Catalog) IsSeveral(spelling string) bool { return cat.view().isSeveral(spelling) }

func (v view) isSeveral(spelling string) bool {
	return IsEvery(spelling) || len(v.entries.Several(spelling)) > 0
}

// Expand works from memory, and has the replicas asked that have not been.
func (cat *Catalog) Expand(spelling string, members *replicas.View) (e Expansion) {
	if !IsEvery(spelling) {
		return Expansion{Resources: cat.Entries().Several(spelling)}
	}
	cat.findAggregated.Do(func() { cat.group.Go(cat.readAggregated) })
	v := cat.view()
	var served []resource.Catalog
	ready := v.aggregatedRead && len(members.Replicas)+len(members.Routes) > 0
	for _, r := range members.Replicas {
		if d, read := v.discoveries[r.Host]; read && d.err == nil {
			served = append(served, d.Entries)
		} else if !read && cat.readingFor(r.Host) <= resolvePatience {
			ready = false
		}
	}
	if len(v.entries) == 0 {
		cat.Refresh(discoveryEvery)
	}
	if !ready {
		return e
	}
	for _, r := range v.entries.Several(spelling) {
		lacks := func(entries resource.Catalog) bool {
			return !slices.ContainsFunc(entries, func(e resource.Entry) bool { return e.Resource == r })
		}
		switch {
		case slices.Contains(v.aggregated, r.Group):
		case slices.ContainsFunc(served, lacks):
			e.Uneven = append(e.Uneven, r)
		default:
			e.Resources = append(e.Resources, r)
		}
	}
	return e
}

// readAggregated gives up after a while. An aggregated API is then asked about like any other.
func (cat *Catalog) readAggregated(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, resolvePatience)
	defer cancel()
	groups, _ := replicas.Retry(ctx, cat.set, (*wire.Conn).AggregatedGroups)
	cat.update(func(v *view) { v.aggregated, v.aggregatedRead = groups, true })
}
