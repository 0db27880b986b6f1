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
	if sample.ClusterUID, sample.Voted = c.Cluster, c.Cluster != ""; !sample.Voted {
		reading.Go(func() { sample.ClusterUID, _ = c.clusterUID(ctx) }) // The list reports a failure.
	}
	list, err := fetch[coordinationv1.LeaseList](ctx, c, identityList().cached(1))
	sample.Lease = newestRenewal(list)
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
	r := Leases("kube-system").list(want.Name).at(want.Version, "Exact")
	r.as, r.optional = "", true
	list, err := fetch[coordinationv1.LeaseList](ctx, c, r)
	switch status := StatusOf(err); {
	case status.Code == http.StatusGone || status.Code == http.StatusForbidden:
		return tier.CannotTell, nil
	case status.TooLarge:
		return tier.Lacks, nil
	case err != nil || list.ResourceVersion != want.Version.String():
		return tier.CannotTell, err // A list of another version shows nothing about this one.
	case newestRenewal(list) != want:
		return tier.Lacks, nil
	}
	return tier.Holds, nil
}

func newestRenewal(list coordinationv1.LeaseList) (newest tier.Renewal) {
	for _, lease := range list.Items {
		version, _ := versioner.Parse(lease.ResourceVersion) // Without one, it is never the newest.
		if renewed := lease.Spec.RenewTime; version > newest.Version && renewed != nil {
			newest = tier.Renewal{Name: lease.Name, Version: version, Time: renewed.UTC()}
		}
	}
	return newest
}
