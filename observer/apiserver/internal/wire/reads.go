package wire

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/rvobserver/rvobserver/internal/core/applied"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

// probeName is the object, and the namespace, that a probe asks for. Neither need exist.
const probeName = "rvobserver-probe"

// probe lists one name in one namespace, which costs the same however many objects there are.
func (s Scope) probe() request {
	need := s.need("list")
	if s.Namespace == "" {
		s = s.Within(probeName)
	}
	r := s.list(probeName)
	r.need = need
	return r
}

func (c *Conn) versionOf(ctx context.Context, r request) (versioner.Version, error) {
	list, err := fetch[objectList](ctx, c, r)
	if err == nil && list.Metadata.Version == 0 {
		err = cause.NotAPIServer
	}
	return list.Metadata.Version, err
}

// Position returns the version that a cache has reached. It blocks for up to 3 s for that to be atLeast.
func (c *Conn) Position(ctx context.Context, s Scope, atLeast versioner.Version) (versioner.Version, error) {
	return c.versionOf(ctx, s.probe().cached(max(atLeast, 1)))
}

// Latest returns etcd's revision, or that of a cache which has just caught up with it.
func (c *Conn) Latest(ctx context.Context, s Scope) (versioner.Version, error) {
	return c.versionOf(ctx, s.probe())
}

// ErrAhead is the failure of an audit.
var ErrAhead error = &feed.Break{State: tier.StateDiverged, Cause: cause.AheadOfEtcd}

// Audit asks the replica's etcd for a cache's position. A cache outlives a restore of etcd,
// and then says yes to lost writes; this gives ErrAhead until etcd's counter catches up.
func (c *Conn) Audit(ctx context.Context, s Scope, position versioner.Version) error {
	_, err := c.versionOf(ctx, s.probe().at(position, "Exact"))
	switch status := StatusOf(err); {
	case status.TooLarge:
		return ErrAhead
	case status.Code == http.StatusGone:
		return nil
	}
	return err
}

// Cached reads one object from the cache, and the position at which the cache held it so. It never blocks on the cache.
func (c *Conn) Cached(ctx context.Context, s Scope, name string) (Metadata, versioner.Version, error) {
	return c.listOne(ctx, s, name, s.list(name).cached(1))
}

func (c *Conn) listOne(ctx context.Context, s Scope, name string, r request) (Metadata, versioner.Version, error) {
	list, err := fetch[objectList](ctx, c, r)
	switch {
	case err != nil || len(list.Items) == 0:
		return Metadata{}, list.Metadata.Version, err
	case list.Items[0].Metadata.Name != name || list.Items[0].Metadata.Namespace != s.Namespace:
		return Metadata{}, 0, cause.Redefined
	}
	return list.Items[0].Metadata, list.Metadata.Version, nil
}

// Stored reads an object from etcd, as a GET without a version always does.
func (c *Conn) Stored(ctx context.Context, s Scope, name string) (Metadata, error) {
	m, _, err := c.Applied(ctx, s, name)
	return m, err
}

// Applied is Stored, and also returns the manifest that kubectl last applied to the object, if any.
func (c *Conn) Applied(ctx context.Context, s Scope, name string) (_ Metadata, lastApplied string, _ error) {
	o, err := fetch[struct {
		Metadata struct {
			Metadata
			Annotations map[string]string `json:"annotations"`
		} `json:"metadata"`
	}](ctx, c, s.get(name, "PartialObjectMetadata"))
	m := o.Metadata
	if absent, err := checkGet(m.Metadata, name, err); absent || err != nil {
		return Metadata{}, "", err
	}
	return m.Metadata, m.Annotations[applied.Annotation], nil
}

// Whole reads an object from etcd, values and all. It is empty if there is none.
func (c *Conn) Whole(ctx context.Context, s Scope, name string) (json.RawMessage, error) {
	o, err := fetch[json.RawMessage](ctx, c, s.get(name, ""))
	if status := StatusOf(err); status.Code == http.StatusNotFound && status.Named {
		return nil, nil
	}
	return o, err
}

func (s Scope) get(name, as string) request {
	return request{path: s.path() + "/" + name, as: as, need: s.need("get")}
}

// checkGet tells an absent object from an absent resource, and from an answer that is not about that object.
func checkGet(m Metadata, name string, err error) (absent bool, _ error) {
	switch status := StatusOf(err); {
	case status.Code == http.StatusNotFound && status.Named:
		return true, nil
	case err == nil && (m.Version == 0 || m.Name != name):
		return false, cause.NotAPIServer
	}
	return false, err
}

// Uncached reports whether every kube-apiserver leaves the resource's reads and watches to etcd.
func (s Scope) Uncached() bool { return !s.Custom && s.Plural == "events" }
