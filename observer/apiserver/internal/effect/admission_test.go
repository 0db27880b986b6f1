package effect_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/apiserver"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicatest"
)

// The first replica admits the sample at once. The second does when the first has missed a heartbeat, if it is silent.
func TestAnAdmissionCountsOnlyWhileItsReplicaAnswers(t *testing.T) {
	for _, silent := range []bool{false, true} {
		t.Run(fmt.Sprint("silent=", silent), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cluster := replicatest.New(t, 2)
				first, second := cluster.Replicas[0], cluster.Replicas[1]
				replicas, err := apiserver.New(apiserver.Config{
					REST: cluster.REST(), Replicas: []string{first.Addr, second.Addr}, Direct: true,
				})
				if err != nil {
					t.Fatal(err)
				}
				go replicas.Run(t.Context())
				gate, err := observer.New(observer.Config{Tiers: []observer.Tier{replicas}})
				if err != nil {
					t.Fatal(err)
				}

				second.Set(replicatest.Faults{CutOff: true})
				time.AfterFunc(1500*time.Millisecond, func() { first.Set(replicatest.Faults{Silent: silent}) })
				time.AfterFunc(5*time.Second, func() { second.Set(replicatest.Faults{}) })
				sample := `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "x"}}`
				report := gate.Observe(t.Context(), observer.Question{Timeout: 6 * time.Second, Claim: tier.Claim{
					Latest: true, Expect: tier.ExpectAdmitted, Resource: "configmaps", Namespace: "default", Name: "x",
					Declared: &tier.Declared{Sample: []byte(sample)},
				}})
				if report.OK == silent {
					t.Errorf("got %s", report.Message)
				}
			})
		})
	}
}
