package diff

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/versioner"
)

// progressEvery is how many objects of a list count as progress.
const progressEvery = 100

// entry is an object in a list. One from etcd's keys has only its key and version.
type entry struct {
	key     string
	version versioner.Version
	digest  uint64
	// written is in Unix seconds, as far as the object shows it.
	written int64
}

func entryOf(m wire.Metadata) entry {
	return entry{key: m.Key(), version: m.Version, digest: m.Digest(), written: m.Written.Unix()}
}

// listing holds the objects of a list by their keys.
type listing map[string]entry

func (r *run) put(l listing, e entry) {
	if l[e.key] = e; len(l)%progressEvery == 0 {
		r.advance(0, progressEvery)
	}
}

func (l listing) only(keys sets.Set[string]) listing {
	kept := listing{}
	for key := range keys {
		kept[key] = l[key]
	}
	return kept
}

func (l listing) without(keys sets.Set[string]) []entry {
	rest := make([]entry, 0, len(l))
	for key, e := range l {
		if !keys.Has(key) {
			rest = append(rest, e)
		}
	}
	return rest
}

// disagreements returns the keys that only one of two lists has, or that they have differently. b may be etcd's keys.
func disagreements(a, b listing) (keys []string) {
	for key, e := range a {
		if other := b[key]; other.version != e.version || other.digest != 0 && other.digest != e.digest {
			keys = append(keys, key)
		}
	}
	for key := range b {
		if _, shared := a[key]; !shared {
			keys = append(keys, key)
		}
	}
	return keys
}
