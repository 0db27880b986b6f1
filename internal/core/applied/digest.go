// Package applied tells whether a stored object is what a manifest says, as far as the cluster shows that.
package applied

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
)

// Digest maps a hash of the path of each value of an object to a hash of that value, so that a service can compare
// a manifest without being sent it. A zero value has the hash 0, like an absent one, since the server omits most.
type Digest map[uint32]uint32

// Of returns the digest of an object in JSON.
func Of(object []byte) (Digest, error) {
	d := Digest{}
	return d, walk(object, func(at path, value uint32) { d[at.key()] += value })
}

// MarshalText is part of encoding.TextMarshaler.
func (d Digest) MarshalText() ([]byte, error) {
	var raw []byte
	for _, at := range slices.Sorted(maps.Keys(d)) {
		raw = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(raw, at), d[at])
	}
	return base64.StdEncoding.AppendEncode(nil, raw), nil
}

// UnmarshalText is part of encoding.TextUnmarshaler.
func (d *Digest) UnmarshalText(text []byte) error {
	raw, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil || len(raw)%8 != 0 {
		return errors.New("not a digest of a manifest")
	}
	*d = make(Digest, len(raw)/8)
	for pair := range slices.Chunk(raw, 8) {
		(*d)[binary.BigEndian.Uint32(pair)] = binary.BigEndian.Uint32(pair[4:])
	}
	return nil
}

// path is where a value stands in an object.
type path struct {
	hash uint64
	// within is the nearest map of labels, annotations or a selector that it is in, and last its own key.
	within, last string
}

func (p path) to(steps ...string) path {
	for _, step := range steps {
		if slices.Contains([]string{"labels", "annotations", "matchLabels", "selector"}, p.last) {
			p.within = p.last
		}
		p.hash, p.last = xxhash.Sum64(append(binary.BigEndian.AppendUint64(nil, p.hash), step...)), step
	}
	return p
}

func (p path) key() uint32 { return uint32(p.hash) }

// walk visits the values that a manifest can set, and the object's resourceVersion.
func walk(text []byte, visit func(at path, value uint32)) error {
	var object unstructured.Unstructured
	if err := json.Unmarshal(text, &object.Object); err != nil {
		return errors.New("not an object in JSON") // The decoder's own message may quote a Secret.
	}
	for key, value := range object.Object {
		switch fields, _ := value.(map[string]any); {
		case key == "apiVersion", key == "kind", key == "status":
		case key == "metadata":
			for _, field := range []string{"labels", "annotations", "resourceVersion"} {
				walkValue(path{}.to(key, field), fields[field], visit)
			}
		case object.GetKind() != "Secret" || key != "data" && key != "stringData":
			walkValue(path{}.to(key), value, visit)
		}
	}
	if object.GetKind() == "Secret" {
		walkValue(path{}.to("data"), secretData(object.Object), visit)
	}
	return nil
}

// secretData merges stringData into data, as the server does.
func secretData(secret map[string]any) map[string]any {
	merged := map[string]any{}
	data, _ := secret["data"].(map[string]any)
	for key, value := range data {
		// Encoders differ in where they break lines.
		raw, _ := base64.StdEncoding.DecodeString(fmt.Sprint(value))
		merged[key] = string(raw)
	}
	plain, _ := secret["stringData"].(map[string]any)
	maps.Copy(merged, plain)
	return merged
}

func walkValue(at path, value any, visit func(at path, value uint32)) {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for key, child := range value {
			walkValue(at.to(key), child, visit)
		}
	case []any:
		// Lists of containers, variables and the like are merged by name, so their order may differ.
		seen := map[string]int{}
		for _, child := range value {
			fields, _ := child.(map[string]any)
			name, _ := fields["name"].(string)
			element := at.to(name, fmt.Sprint(seen[name]))
			if fields != nil && len(fields) == 0 {
				visit(element, 1) // An empty rule is often one that allows everything.
			}
			walkValue(element, child, visit)
			seen[name]++
		}
	case string:
		visit(at, hashUnless(value == "", value))
	default:
		text := fmt.Sprint(value)
		visit(at, hashUnless(text == "0" || text == "false", text))
	}
}

func hashUnless(zero bool, text string) uint32 {
	if zero {
		return 0
	}
	return max(uint32(xxhash.Sum64String(text)), 1)
}
