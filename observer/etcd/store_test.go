package etcd_test

import (
	"sync"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer/etcd"
	"github.com/rvobserver/rvobserver/versioner"
)

func TestACopyThatRenewsALeaseAtTheSameRevision(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{Size: 1})
	renewed := time.Now()
	object := coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{RenewTime: &metav1.MicroTime{Time: renewed}}}
	stored, err := object.Marshal()
	sandboxtest.Must(t, err)
	version := versioner.Version(sandboxtest.Put(t, c, "/registry/leases/kube-system/a", "k8s\x00"+string(stored)))

	store, err := etcd.New(etcd.Config{Endpoints: c.Endpoints(), Direct: true})
	sandboxtest.Must(t, err)
	var running sync.WaitGroup
	running.Go(func() { store.Run(t.Context()) })
	t.Cleanup(running.Wait)
	for later, want := range map[time.Duration]tier.Holding{0: tier.Holds, time.Microsecond: tier.Lacks} {
		lease := tier.Renewal{Name: "a", Version: version, Time: renewed.Truncate(time.Microsecond).Add(later)}
		if got, err := store.Holds(t.Context(), tier.StoreSample{Lease: lease}); got != want || err != nil {
			t.Errorf("renewed %v later: got %v and %v, want %v", later, got, err, want)
		}
	}
}
