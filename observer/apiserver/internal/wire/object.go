package wire

import (
	"net/url"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

// Metadata is all that is ever decoded of an object. The zero value is an absent one.
type Metadata struct {
	Name       string            `json:"name"`
	Namespace  string            `json:"namespace"`
	UID        string            `json:"uid"`
	Version    versioner.Version `json:"resourceVersion"`
	Generation uint64            `json:"generation"`
	Created    time.Time         `json:"creationTimestamp"`
	Deleted    time.Time         `json:"deletionTimestamp"`
	// Written is the time of the last write that the object shows. Only a whole list sets it.
	Written time.Time `json:"-"`
}

type object struct {
	Metadata Metadata `json:"metadata"`
}

type objectList struct {
	Metadata Metadata `json:"metadata"`
	Items    []object `json:"items"`
}

// ObjectKey is the feed.Change key of an object.
func ObjectKey(namespace, name string) string { return namespace + "/" + name }

// Key is the object's ObjectKey.
func (m Metadata) Key() string { return ObjectKey(m.Namespace, m.Name) }

// Digest leaves out what replicas of different releases may default or convert differently. It is zero if absent.
func (m Metadata) Digest() uint64 {
	if m.Version == 0 {
		return 0
	}
	return feed.Digest(xxhash.Sum64String(m.UID), uint64(m.Version), m.Generation)
}

// Revision returns the one change that left the object so.
func (m Metadata) Revision(what tier.EventType) feed.Revision {
	return feed.NewRevision(m.Version, []feed.Change{{Key: m.Key(), UID: m.UID, Type: what, Digest: m.Digest()}})
}

// Scope is a resource in one namespace, or in all if that is empty.
type Scope struct {
	tier.Resource
	Namespace string
}

// Namespaces is the scope of the objects of that name.
var Namespaces = Scope{Resource: tier.Resource{Version: "v1", Plural: "namespaces"}}

// Within narrows s to a namespace, if the resource has any.
func (s Scope) Within(namespace string) Scope {
	if s.Namespaced && namespace != "" {
		s.Namespace = namespace
	}
	return s
}

// Locate returns the scope and the name of the object with an ObjectKey.
func (s Scope) Locate(key string) (_ Scope, name string) {
	namespace, name, _ := strings.Cut(key, "/")
	return s.Within(namespace), name
}

func (s Scope) path() string {
	path := "/apis/" + s.Group + "/" + s.Version
	if s.Group == "" {
		path = "/api/" + s.Version
	}
	if s.Namespace != "" {
		path += "/namespaces/" + s.Namespace
	}
	return path + "/" + s.Plural
}

// need words the right that a verb takes.
func (s Scope) need(verb string) cause.Text {
	if s.Namespaced && s.Namespace == "" {
		return cause.New("%s on %s in all namespaces", verb, s)
	}
	return cause.New("%s on %s", verb, s)
}

// Words is part of cause.Text. The namespace is a caller's text.
func (s Scope) Words(to cause.Audience) string {
	if s.Namespace == "" {
		return s.String()
	}
	return s.String() + " in namespace " + cause.Private(s.Namespace).Words(to)
}

// list is a consistent list, of one name if that is given. It has no limit,
// which would send a list that is meant for the cache to etcd.
func (s Scope) list(name string) request {
	r := request{path: s.path(), query: url.Values{}, as: "PartialObjectMetadataList", need: s.need("list")}
	if name != "" {
		r.query.Set("fieldSelector", fields.OneTermEqualSelector("metadata.name", name).String())
	}
	return r
}

// cached makes a list come from the cache, once that has reached v.
func (r request) cached(v versioner.Version) request { return r.at(v, "NotOlderThan") }

func (r request) at(v versioner.Version, match string) request {
	r.query.Set("resourceVersion", v.String())
	r.query.Set("resourceVersionMatch", match)
	return r
}
