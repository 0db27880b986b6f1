// Package versioner parses and orders resource versions. An etcd revision and
// the resourceVersion of an object stored at that revision are the same number.
package versioner

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"k8s.io/apiserver/pkg/storage"
)

// Version is a resource version. Zero means "none"; only versions of one store compare.
type Version int64

// FirstWrite is the lowest version that a write can have: an empty store is at 1.
const FirstWrite Version = 2

// Parse reads a version as kube-apiserver does, but refuses what it would take
// for "any version" (empty, 0) and what etcd would wrap around (2^63 and up).
func Parse(text string) (Version, error) {
	return ParseWith(storage.APIObjectVersioner{}, text)
}

// ParseWith is Parse for a store that has a Versioner of its own.
func ParseWith(v storage.Versioner, text string) (Version, error) {
	n, err := v.ParseResourceVersion(Trim(text))
	if err != nil || n == 0 || n > math.MaxInt64 {
		return 0, fmt.Errorf("%.40q is not a version: want a whole number from 1 to %d", text, int64(math.MaxInt64))
	}
	return Version(n), nil
}

// Trim drops the spaces, line ends and pair of quotes that shells and jq leave around a version.
func Trim(text string) string {
	text = strings.TrimSpace(text)
	if n := len(text); n >= 2 && text[0] == text[n-1] && (text[0] == '"' || text[0] == '\'') {
		return strings.TrimSpace(text[1 : n-1])
	}
	return text
}

// Compare returns -1, 0 or 1 as v is older than, the same as or newer than other.
func (v Version) Compare(other Version) int { return cmp.Compare(v, other) }

// String returns the decimal form.
func (v Version) String() string { return strconv.FormatInt(int64(v), 10) }

// MarshalText makes a version a string in JSON, where large numbers get rounded.
func (v Version) MarshalText() ([]byte, error) { return strconv.AppendInt(nil, int64(v), 10), nil }

// UnmarshalText reads what MarshalText wrote, the zero Version included.
func (v *Version) UnmarshalText(text []byte) (err error) {
	if string(text) == "0" {
		*v = 0
		return nil
	}
	*v, err = Parse(string(text))
	return err
}
