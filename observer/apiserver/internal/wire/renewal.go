package wire

import (
	"context"
	"net/http"
	"sync"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/versioner"
)

// StoreSample reads from the caches, and leaves out what we may not read.
func (c *Conn) StoreSample(ctx context.Context) (sample tier.StoreSample, _ error) {
	var reading sync.WaitGroup
	if sample.ClusterUID = c.Cluster; sample.ClusterUID == "" {
		reading.Go(func() { sample.ClusterUID, _ = c.clusterUID(ctx) }) // The list reports a failure.
	}
	r := Leases("kube-system").list("").cached(1)
	r.query.Set("labelSelector", "apiserver.kubernetes.io/identity=kube-apiserver")
	var err error
	sample.Lease, err = c.newestRenewal(ctx, r)
	reading.Wait()
	if code := StatusOf(err).Code; code == http.StatusForbidden || code == http.StatusNotFound {
		return sample, nil
	}
	return sample, err
}

// HoldsRenewal reads a Lease as of the renewal's version. Like an audit, that reaches etcd.
func (c *Conn) HoldsRenewal(ctx context.Context, want tier.Renewal) (tier.Holding, error) {
	if want.Version == 0 {
		return tier.CannotTell, nil
	}
	got, err := c.newestRenewal(ctx, Leases("kube-system").list(want.Name).at(want.Version, "Exact"))
	switch status := StatusOf(err); {
	case status.Code == http.StatusGone || status.Code == http.StatusForbidden:
		return tier.CannotTell, nil
	case err != nil && !status.TooLarge:
		return tier.CannotTell, err
	case got != want:
		return tier.Lacks, nil
	}
	return tier.Holds, nil
}

func (c *Conn) newestRenewal(ctx context.Context, r request) (newest tier.Renewal, _ error) {
	r.as, r.optional = "", true
	list, err := fetch[coordinationv1.LeaseList](ctx, c, r)
	for _, lease := range list.Items {
		version, _ := versioner.Parse(lease.ResourceVersion) // Without one, it is never the newest.
		holder, renewed := lease.Spec.HolderIdentity, lease.Spec.RenewTime
		if version > newest.Version && holder != nil && renewed != nil {
			newest = tier.Renewal{Name: lease.Name, Holder: *holder, Version: version, Time: renewed.UTC()}
		}
	}
	return newest, err
}
