//go:build e2e && linux

package e2e

import (
	"context"
	"net"
	"net/http"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

const (
	writeEvery, writeTimeout = 200 * time.Millisecond, 3 * time.Second
	// longestGap allows for an election, and for the balancer to drop a replica, on a busy machine.
	longestGap = 30 * time.Second
)

// A writer is a client of the cluster that writes through the balancer, and never retries.
type writer struct {
	// outage says that the scenario stops etcd on purpose.
	outage bool

	writes, failed, withoutQuorum int
	gap                           time.Duration
}

// startWriter writes until the test ends, and then judges what it saw.
func startWriter(t *testing.T) *writer {
	t.Helper()
	cp1.must(t, "kubectl create configmap writer --dry-run=client -o yaml | kubectl apply -f -")
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(cp1.must(t, `cat "$KUBECONFIG"`)))
	sandboxtest.Must(t, err)
	config.Dial, config.Timeout, config.QPS = dialer("balancer.sock"), writeTimeout, -1
	config.Proxy = http.ProxyURL(nil)
	// HTTP/2 would hold on to a dead replica for 45 s, whatever the balancer knows.
	config.NextProtos = []string{"http/1.1"}
	client, err := coreclient.NewForConfig(config)
	sandboxtest.Must(t, err)

	w := &writer{}
	var running sync.WaitGroup
	running.Go(func() { w.write(t.Context(), client) })
	running.Go(func() { w.watchQuorum(t.Context()) })
	t.Cleanup(func() {
		running.Wait()
		t.Logf("writer: %d of %d writes failed; the longest gap was %.1f s", w.failed, w.writes, w.gap.Seconds())
		switch {
		case w.outage && w.withoutQuorum == 0:
			t.Error("the witness missed the outage")
		case !w.outage && (w.withoutQuorum > 0 || w.gap > longestGap):
			t.Errorf("the cluster was down: etcd had no quorum in %d samples", w.withoutQuorum)
		}
	})
	return w
}

func (w *writer) write(ctx context.Context, client *coreclient.CoreV1Client) {
	for last := time.Now(); ctx.Err() == nil; time.Sleep(writeEvery) {
		w.writes++
		object := &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: "writer"},
			Data:       map[string]string{"write": strconv.Itoa(w.writes)},
		}
		err := client.RESTClient().Put().Namespace("default").Resource("configmaps").Name(object.Name).
			Body(object).MaxRetries(0).Do(context.WithoutCancel(ctx)).Error()
		w.gap = max(w.gap, time.Since(last))
		if err != nil {
			w.failed++
		} else {
			last = time.Now()
		}
	}
}

func (w *writer) watchQuorum(ctx context.Context) {
	witness := &http.Client{Transport: &http.Transport{DialContext: dialer("quorum.sock")}}
	for ; ctx.Err() == nil; time.Sleep(writeEvery) {
		response, err := witness.Get("http://witness/")
		if err == nil {
			response.Body.Close()
		}
		if err != nil || response.StatusCode != http.StatusOK {
			w.withoutQuorum++
		}
	}
}

// dialer reaches haproxy, whatever the address.
func dialer(socket string) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(state, socket))
	}
}
