package catalog

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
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
func (c *Catalog) IsSeveral(spelling string) bool { return c.view().isSeveral(spelling) }

func (v view) isSeveral(spelling string) bool {
	return IsEvery(spelling) || len(v.entries.Several(spelling)) > 0
}

// Replaced returns a channel that is closed when the catalog has learnt more.
func (c *Catalog) Replaced() <-chan struct{} { return c.view().replaced }

// Expand works from memory, and has the replicas asked that have not been.
func (c *Catalog) Expand(spelling string, members *replicas.View) (e Expansion) {
	if !IsEvery(spelling) {
		return Expansion{Resources: c.Entries().Several(spelling)}
	}
	c.findAggregated.Do(func() { c.group.Go(c.readAggregated) })
	v := c.view()
	var served []resource.Catalog
	ready := v.aggregatedRead && len(members.Replicas) > 0
	for _, r := range members.Replicas {
		l, looked := v.looks[r.Host]
		if l.err == nil && looked {
			served = append(served, l.Entries)
		}
		ready = (looked || c.lookAt(r.Host) > resolvePatience) && ready
	}
	if len(v.entries) == 0 {
		c.Refresh(lookRest)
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
func (c *Catalog) readAggregated(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, resolvePatience)
	defer cancel()
	groups, _ := replicas.Retry(ctx, c.set, (*wire.Conn).AggregatedGroups)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now.aggregated, c.now.aggregatedRead = groups, true
	async.Broadcast(&c.now.replaced)
}

// lookAt has a host looked at unless that is under way, and returns for how long it has been.
func (c *Catalog) lookAt(h *replicas.Host) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.looking[h] == nil {
		c.request(h)
	}
	return time.Since(c.looking[h].since)
}
