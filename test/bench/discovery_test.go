package bench

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/certs"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/internal/sandbox/port"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

// BenchmarkRoundTripsOfDiscovery shows what the accounting of Leases costs: the baseline is the same check,
// with a kubeconfig whose server answers the reads for it at no distance.
func BenchmarkRoundTripsOfDiscovery(b *testing.B) {
	const slice = `{"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
		"metadata": {"namespace": "default", "name": "kubernetes"}, "ports": [{"port": %s}],
		"endpoints": [{"addresses": ["127.0.0.2"]}, {"addresses": ["127.0.0.3"]}]}`
	reserved, err := port.Reserve()
	sandboxtest.Must(b, err)
	b.Cleanup(reserved.Release)
	_, number, _ := net.SplitHostPort(reserved.Addr)
	own := []string{"127.0.0.2:" + number, "127.0.0.3:" + number}

	// Each replica advertises its relay. Only etcd takes a list with such addresses.
	etcd := sandboxtest.Start(b, sandbox.Options{Size: 1})
	c := kubetest.Start(b, kube.Options{
		Etcd: etcd.Endpoints(), Replicas: 2, Hostnames: true,
		ReplicaFlags: map[int][]string{0: {"--external-hostname=" + own[0]}, 1: {"--external-hostname=" + own[1]}},
	})
	sandboxtest.Put(b, etcd, "/registry/endpointslices/default/kubernetes", fmt.Sprintf(slice, number))
	var far relays
	for i, r := range c.Replicas {
		l, err := link.Listen(own[i], r.Addr)
		sandboxtest.Must(b, err)
		b.Cleanup(l.Close)
		far = append(far, l)
	}
	one := createConfigMaps(b, c.Replicas[0], 1, 0)[0]
	through := func(free ...string) float64 {
		kubeconfig, server := filepath.Join(b.TempDir(), "kubeconfig"), startFront(b, c, free)
		sandboxtest.Must(b, c.WriteKubeconfig(kubeconfig, server.URL, kube.Admin))
		run := check("", one.ResourceVersion, "--resource=configmaps", "-n=default", "--name", one.Name, "--kubeconfig", kubeconfig)
		trips, _ := append(slices.Clip(far), server).trips(b, run)
		return trips
	}
	all, baseline := through(), through("leases", "nodes", "endpointslices")
	figures(b, map[string]float64{"round-trips": all, "for-leases": all - baseline})
}

// front is a proxy to a replica. Unlike a relay, it can tell one request from another.
type front struct {
	*httptest.Server
	roundTrip atomic.Int64
}

func (f *front) Distance(roundTrip time.Duration) { f.roundTrip.Store(int64(roundTrip)) }

// startFront delays each new connection and each request, but for lists of the free resources.
func startFront(b *testing.B, c *kube.Cluster, free []string) *front {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: c.Replicas[0].Addr})
	proxy.ErrorLog = log.New(io.Discard, "", 0) // A check that ends cancels its requests.
	var err error
	proxy.Transport, err = rest.TransportFor(c.Replicas[0].Config(kube.Admin))
	sandboxtest.Must(b, err)
	pair, err := c.CA.Issue(certs.Request{Name: "front", Hosts: []string{"127.0.0.1", "kubernetes.default.svc"}})
	sandboxtest.Must(b, err)

	f := &front{}
	f.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if slices.Contains(free, path.Base(r.URL.Path)) || link.Sleep(r.Context(), time.Duration(f.roundTrip.Load())) == nil {
			proxy.ServeHTTP(w, r)
		}
	}))
	f.EnableHTTP2, f.Config.ErrorLog = true, proxy.ErrorLog
	f.TLS = &tls.Config{Certificates: []tls.Certificate{pair.TLS}, GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		return nil, link.Sleep(hello.Context(), 2*time.Duration(f.roundTrip.Load())) // TCP's handshake, and TLS's.
	}}
	f.StartTLS()
	b.Cleanup(f.Close)
	return f
}
