package apiserver

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/cespare/xxhash/v2"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

// metadata is all that is ever decoded of an object. The zero value is an absent one.
type metadata struct {
	Name       string            `json:"name"`
	Namespace  string            `json:"namespace"`
	UID        string            `json:"uid"`
	Version    versioner.Version `json:"resourceVersion"`
	Generation uint64            `json:"generation"`
	Created    time.Time         `json:"creationTimestamp"`
	Deleted    time.Time         `json:"deletionTimestamp"`
}

type object struct {
	Metadata metadata `json:"metadata"`
}

type objectList struct {
	Metadata metadata `json:"metadata"`
	Items    []object `json:"items"`
}

func objectKey(namespace, name string) string { return namespace + "/" + name }

// digest leaves out what replicas of different releases may default or convert differently.
func (m metadata) digest() uint64 {
	return feed.Digest(xxhash.Sum64String(m.UID), uint64(m.Version), m.Generation)
}

func (m metadata) revision(what observer.EventType) feed.Revision {
	return feed.NewRevision(m.Version, []feed.Change{{Key: objectKey(m.Namespace, m.Name), UID: m.UID, Type: what, Digest: m.digest()}})
}

// scope is a resource in one namespace, or in all if that is empty.
type scope struct {
	observer.Resource
	namespace string
}

// within narrows s to a namespace, if the resource has any.
func (s scope) within(namespace string) scope {
	if s.Namespaced && namespace != "" {
		s.namespace = namespace
	}
	return s
}

func (s scope) path() string {
	path := "/apis/" + s.Group + "/" + s.Version
	if s.Group == "" {
		path = "/api/" + s.Version
	}
	if s.namespace != "" {
		path += "/namespaces/" + s.namespace
	}
	return path + "/" + s.Plural
}

func (s scope) need(verb string) string {
	switch {
	case s.namespace != "":
		return verb + " on " + s.String() + " in namespace " + s.namespace
	case s.Namespaced:
		return verb + " on " + s.String() + " in all namespaces"
	}
	return verb + " on " + s.String()
}

// list is a consistent list, of one name if that is given. It never has a limit,
// which would send a list that is meant for the cache to etcd.
func (s scope) list(name string) request {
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

// stored reads an object from etcd, as a GET without a version always does.
func (c *conn) stored(ctx context.Context, s scope, name string) (metadata, error) {
	o, err := fetch[object](ctx, c, request{path: s.path() + "/" + name, as: "PartialObjectMetadata", need: s.need("get")})
	switch status := statusOf(err); {
	case status.code == http.StatusNotFound && status.named:
		return metadata{}, nil
	case err == nil && (o.Metadata.Version == 0 || o.Metadata.Name != name):
		return metadata{}, errNotAPIServer
	}
	return o.Metadata, err
}
