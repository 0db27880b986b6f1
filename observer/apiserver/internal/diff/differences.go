package diff

import (
	"maps"
	"slices"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/proof"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

// Nothing in this file makes a request.

func (c *comparison) object(key string) *proof.Object {
	scope, name := c.Locate(key)
	return &proof.Object{Scope: scope, Name: name}
}

func keyOf(o *proof.Object) string { return wire.ObjectKey(o.Scope.Namespace, o.Name) }

// record marks the caches that differ from etcd, and makes one difference of each object that any has wrong.
func (c *comparison) record(caches []*cache) {
	byKey := map[string]tier.Difference{}
	for _, cache := range caches {
		c.tally.Members[cache.index].ResourceVersion = cache.position
		for _, o := range cache.differing {
			if o.Outcome == proof.Wrong {
				c.tally.Mark(cache.index, tier.StateDiverged, cause.WrongObjects(c.Label))
			} else {
				c.tally.Mark(cache.index, tier.StateBehind, cause.CacheLags(c.Label))
			}
			d, known := byKey[keyOf(o)]
			if !known {
				d = tier.Difference{Kind: kindOf(o), Sides: []tier.Side{sideOf("etcd", o.Stored, true)}}
			}
			d.Sides = append(d.Sides, sideOf(c.tally.Members[cache.index].Name, o.Cached, false))
			byKey[keyOf(o)] = d
		}
		cache.differing = nil
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		c.add(key, byKey[key])
	}
}

// add says which object a difference is about, and counts it.
func (c *comparison) add(key string, d tier.Difference) {
	scope, name := c.Locate(key)
	d.Tier, d.Resource, d.Namespace, d.Name = tier.APIServer, c.Label, scope.Namespace, name
	d.Key = tier.Key(resource.StorageKey(c.StoragePrefix, c.Resource, d.Namespace, d.Name))
	c.tally.Add(d)
}

func kindOf(o *proof.Object) tier.DifferenceKind {
	switch {
	case o.Stored.Version == 0:
		return tier.DifferenceDeleted
	case o.Cached.Version == 0:
		return tier.DifferenceMissing
	}
	return tier.DifferenceOutdated
}

func sideOf(member string, holds wire.Metadata, sound bool) tier.Side {
	holder := tier.Holder{Name: member, ResourceVersion: holds.Version}
	return tier.Side{Present: holds.Version != 0, Sound: sound, Members: []tier.Holder{holder}}
}
