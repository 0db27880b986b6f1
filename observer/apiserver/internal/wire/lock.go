package wire

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/versioner"
)

const lockAnnotation = "rvobserver.io/lock"

var lockMethods = map[string]string{
	"get": http.MethodGet, "create": http.MethodPost, "update": http.MethodPut, "delete": http.MethodDelete,
}

func lockRequest(verb string) request {
	s := Leases(tier.LockNamespace)
	r := request{method: lockMethods[verb], path: s.path(), need: s.need(verb)}
	if verb != "create" {
		r.path += "/" + tier.LockLease
	}
	return r
}

// ReadLock reads the Lease from etcd.
func (c *Conn) ReadLock(ctx context.Context) (tier.StoredLock, error) {
	lease, err := fetch[coordinationv1.Lease](ctx, c, lockRequest("get"))
	if status := StatusOf(err); status.Code == http.StatusNotFound && status.Named {
		return tier.StoredLock{}, nil
	} else if err != nil {
		return tier.StoredLock{}, err
	}
	version, err := versioner.Parse(lease.ResourceVersion)
	return tier.StoredLock{Record: []byte(lease.Annotations[lockAnnotation]), Version: version}, err
}

// SwapLock is that of tier.LockStore.
func (c *Conn) SwapLock(ctx context.Context, old versioner.Version, record []byte) (swapped bool, _ error) {
	lease := coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{
		Name: tier.LockLease, Annotations: map[string]string{lockAnnotation: string(record)},
	}}
	write := lockRequest("create")
	if old != 0 {
		write, lease.ResourceVersion = lockRequest("update"), old.String()
	}
	write.body, _ = json.Marshal(lease) // No field of these can fail.
	if record == nil {
		unchanged := &metav1.Preconditions{ResourceVersion: &lease.ResourceVersion}
		write = lockRequest("delete")
		write.body, _ = json.Marshal(metav1.DeleteOptions{Preconditions: unchanged})
	} else if old == 0 {
		if err := c.tryLockRights(ctx, write.body); err != nil {
			return false, err
		}
	}
	_, err := fetch[struct{}](ctx, c, write)
	if code := StatusOf(err).Code; code == http.StatusConflict || code == http.StatusNotFound && old != 0 {
		return false, nil
	}
	return err == nil, err
}

// tryLockRights makes dry runs, so that nobody takes a lock who cannot renew it or give it back.
func (c *Conn) tryLockRights(ctx context.Context, lease []byte) error {
	for _, verb := range []string{"create", "update", "delete"} {
		dryRun := lockRequest(verb)
		if dryRun.query = (url.Values{"dryRun": {metav1.DryRunAll}}); verb != "delete" {
			dryRun.body = lease
		}
		if _, err := fetch[struct{}](ctx, c, dryRun); refused(err) || err != nil && StatusOf(err).Code == 0 {
			return err
		}
	}
	return nil
}
