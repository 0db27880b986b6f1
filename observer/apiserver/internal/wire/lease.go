package wire

import (
	"context"
	"fmt"
	"net/http"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// Leases is the scope of the Leases in a namespace.
func Leases(namespace string) Scope {
	return Scope{tier.Resource{Group: "coordination.k8s.io", Version: "v1", Plural: "leases", Namespaced: true}, namespace}
}

// CreateLease makes an empty Lease with a label, or returns the one that has that name already.
func (c *Conn) CreateLease(ctx context.Context, namespace, name, label string) (Metadata, error) {
	s := Leases(namespace)
	o, err := fetch[object](ctx, c, request{
		method: http.MethodPost, path: s.path(), need: s.need("create"),
		body: fmt.Appendf(nil, `{"apiVersion":"coordination.k8s.io/v1","kind":"Lease","metadata":{"name":%q,"labels":{%q:"true"}}}`, name, label),
	})
	switch status := StatusOf(err); {
	case status.Code == http.StatusConflict:
		return c.Stored(ctx, s, name)
	case status.Code == http.StatusNotFound && status.Named:
		return Metadata{}, Denied(cause.NoNamespace(namespace))
	}
	return o.Metadata, err
}

// DeleteLease takes a Lease that is gone already for a success.
func (c *Conn) DeleteLease(ctx context.Context, namespace, name string) error {
	s := Leases(namespace)
	_, err := fetch[struct{}](ctx, c, request{method: http.MethodDelete, path: s.path() + "/" + name, need: s.need("delete")})
	if StatusOf(err).Code == http.StatusNotFound {
		return nil
	}
	return err
}

// ListLeases returns those that have a label.
func (c *Conn) ListLeases(ctx context.Context, namespace, label string) (leases []Metadata, err error) {
	r := Leases(namespace).list("")
	r.query.Set("labelSelector", label)
	list, err := fetch[objectList](ctx, c, r)
	for _, o := range list.Items {
		leases = append(leases, o.Metadata)
	}
	return leases, err
}
