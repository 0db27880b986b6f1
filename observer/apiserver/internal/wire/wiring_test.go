package wire

import (
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/core/tier"
)

func TestAMirrorPodLagsARestart(t *testing.T) {
	const static, ready = true, true
	for name, tc := range map[string]struct {
		address            string
		static, ready      bool
		container, replica time.Duration // their ages
		lags               bool
	}{
		"it shows this process":       {"192.0.2.1", static, ready, 11 * time.Second, 10 * time.Second, false},
		"it shows the last":           {"192.0.2.1", static, ready, time.Hour, 10 * time.Second, true},
		"it is not ready yet":         {"192.0.2.1", static, !ready, 10 * time.Second, 10 * time.Second, true},
		"only another has one":        {"192.0.2.2", static, ready, 10 * time.Second, 10 * time.Second, true},
		"the kubelet never shows it":  {"192.0.2.1", static, ready, time.Hour, mirrorLag + time.Second, false},
		"the pods are no mirror pods": {"192.0.2.1", !static, ready, time.Hour, 10 * time.Second, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			var pod corev1.Pod
			if tc.static {
				pod.Annotations = map[string]string{sourceAnnotation: "file"}
			}
			pod.Spec.Containers = []corev1.Container{{Name: "kube-apiserver", Args: []string{"--advertise-address=" + tc.address}}}
			running := &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(time.Now().Add(-tc.container))}
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{
				{Name: "kube-apiserver", Ready: tc.ready, State: corev1.ContainerState{Running: running}},
			}
			replica := tier.Process{
				Identity: tier.Identity{Name: "192.0.2.1:6443", Endpoint: "https://192.0.2.1:6443"},
				Started:  time.Now().Add(-tc.replica),
			}
			if got := mirrorsOf([]corev1.Pod{pod}).Lag(replica); got != tc.lags {
				t.Errorf("%s: Lag is %v", name, got)
			}
		})
	}
}
