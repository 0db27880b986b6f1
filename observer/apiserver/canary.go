package apiserver

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rvobserver/rvobserver/observer"
)

const (
	canaryPrefix = "rvobserver-canary-"
	canaryLabel  = "rvobserver.io/canary"
	// A canary this old was left by a process that died. Those of running instances are younger.
	canaryAbandoned = 10 * time.Minute
)

// Canary creates a Lease with a name of its own in the namespace, and returns the claim
// of that write. tidy deletes it, and now and then any that a dead process left behind.
func (t *Tier) Canary(ctx context.Context, namespace string) (claim observer.Claim, tidy func(context.Context), err error) {
	if len(validation.IsDNS1123Label(namespace)) > 0 {
		return claim, nil, observer.Invalidf("canary-namespace", "%.80q is not a namespace: want a name such as default", namespace)
	}
	leases := leasesIn(namespace)
	name := canaryPrefix + strings.ToLower(rand.Text())
	create := request{
		method: http.MethodPost, path: leases.path(), need: leases.need("create"),
		body: fmt.Appendf(nil, `{"apiVersion":"coordination.k8s.io/v1","kind":"Lease","metadata":{"name":%q,"labels":{%q:"true"}}}`, name, canaryLabel),
	}
	made, err := persist(ctx, t, func(ctx context.Context, c *conn) (metadata, error) {
		o, err := fetch[object](ctx, c, create)
		switch status := statusOf(err); {
		case status.code == http.StatusConflict:
			// A slower replica has made it after all.
			return c.stored(ctx, leases, name)
		case status.code == http.StatusNotFound && status.named:
			return metadata{}, denied("the namespace " + namespace + " does not exist: create it, or give another --canary-namespace")
		}
		return o.Metadata, err
	})
	if err != nil {
		return claim, nil, fmt.Errorf("cannot create the canary Lease: %w", err)
	}
	claim = observer.Claim{Version: made.Version, Resource: leases.String(), Namespace: namespace, Name: name, UID: made.UID}
	return claim, func(ctx context.Context) {
		t.deleteLease(ctx, leases, name)
		if now := time.Now().Unix(); now-t.swept.Load() > int64(canaryAbandoned.Seconds()) {
			t.swept.Store(now)
			t.sweep(ctx, leases, made.Created.Add(-canaryAbandoned))
		}
	}, nil
}

func leasesIn(namespace string) scope {
	return scope{observer.Resource{Group: "coordination.k8s.io", Version: "v1", Plural: "leases", Namespaced: true}, namespace}
}

// deleteLease leaves what it cannot delete to a later sweep.
func (t *Tier) deleteLease(ctx context.Context, leases scope, name string) {
	_, _ = anyHost(ctx, t, func(ctx context.Context, c *conn) (struct{}, error) {
		done, err := fetch[struct{}](ctx, c, request{method: http.MethodDelete, path: leases.path() + "/" + name, need: leases.need("delete")})
		if statusOf(err).code == http.StatusNotFound {
			err = nil // A slower replica has deleted it, and need not be waited for.
		}
		return done, err
	})
}

// sweep goes by the cluster's clock, so that ours cannot be wrong about another instance's canary.
func (t *Tier) sweep(ctx context.Context, leases scope, before time.Time) {
	r := leases.list("")
	r.query.Set("labelSelector", canaryLabel)
	list, _ := anyHost(ctx, t, func(ctx context.Context, c *conn) (objectList, error) { return fetch[objectList](ctx, c, r) })
	for _, lease := range list.Items {
		if m := lease.Metadata; m.Created.Before(before) && strings.HasPrefix(m.Name, canaryPrefix) {
			t.deleteLease(ctx, leases, m.Name)
		}
	}
}
