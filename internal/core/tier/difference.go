package tier

import (
	"strconv"
	"strings"

	"github.com/rvobserver/rvobserver/versioner"
)

// Difference is one key or object that is not the same everywhere. It holds no value, and no digest of one.
type Difference struct {
	Tier Name           `json:"tier"`
	Kind DifferenceKind `json:"kind"`
	Key  Key            `json:"key"`
	// Resource, Namespace and Name are set where the key holds a Kubernetes object.
	Resource  string `json:"resource,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	// Sides group the members by what they hold, the sound side first.
	Sides []Side `json:"sides"`
}

// DifferenceKind says what is wrong with a key or object on the side that is not sound.
type DifferenceKind string

// The kinds of difference.
const (
	DifferenceAltered  DifferenceKind = "altered"  // an etcd member holds something else than the majority
	DifferenceMissing  DifferenceKind = "missing"  // an etcd member or a cache lacks it
	DifferenceExtra    DifferenceKind = "extra"    // an etcd member holds a key that the majority lacks
	DifferenceTied     DifferenceKind = "tied"     // etcd members disagree, and no side has more votes
	DifferenceDeleted  DifferenceKind = "deleted"  // a cache holds an object that its etcd does not
	DifferenceOutdated DifferenceKind = "outdated" // a cache holds another version than its etcd
)

// Side is the members that hold the same for a key or object.
type Side struct {
	// Present is false if they lack it.
	Present bool `json:"present"`
	// Sound marks the side with the most votes or, for a cache, its etcd. In a tie none is.
	Sound   bool     `json:"sound"`
	Members []Holder `json:"members"`
}

// Holder is one member of a Side. The etcd behind a cache has the name "etcd".
type Holder struct {
	Name string `json:"name"`
	// ResourceVersion is that of the last write of the key or object, as this member has it.
	ResourceVersion versioner.Version `json:"resourceVersion,omitempty"`
}

// Version returns the highest version that any side has for it.
func (d Difference) Version() (v versioner.Version) {
	for _, side := range d.Sides {
		for _, m := range side.Members {
			v = max(v, m.ResourceVersion)
		}
	}
	return v
}

// Key is an etcd key, which may hold any bytes. As text it has the escapes of a Go string, such as \x00 and \\.
type Key string

func (k Key) String() string {
	quoted := strconv.Quote(string(k))
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}

// MarshalText escapes the key, since JSON would replace the bytes that are not UTF-8.
func (k Key) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText undoes MarshalText.
func (k *Key) UnmarshalText(text []byte) error {
	raw, err := strconv.Unquote(`"` + strings.ReplaceAll(string(text), `"`, `\"`) + `"`)
	*k = Key(raw)
	return err
}
