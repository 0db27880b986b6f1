package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
)

func BenchmarkRoundTripsToEtcd(b *testing.B) {
	b.Run("plain", func(b *testing.B) { etcdTrips(b, sandbox.Options{}) })
	b.Run("TLS", func(b *testing.B) { etcdTrips(b, sandbox.Options{TLS: true}) })
	b.Run("password", func(b *testing.B) { etcdTrips(b, sandbox.Options{Auth: true}) })
}

func etcdTrips(b *testing.B, options sandbox.Options) {
	etcdctl := tools.Need(b, "etcdctl")
	c := sandboxtest.Start(b, options)
	var far relays
	var url string
	for _, m := range c.Members() {
		url = strings.Replace(m.ClientURL, m.Addr, far.to(b, m.Addr), 1)
		m.Advertise(url)
		sandboxtest.Must(b, m.Restart(b.Context()))
	}
	for i := range manyItems {
		sandboxtest.Put(b, c, fmt.Sprint("/bench/", i), "v")
	}
	sandboxtest.Must(b, c.WaitHealthy(b.Context()))

	// Both programs spell these alike.
	flags := []string{"--endpoints", url}
	if options.TLS {
		flags = append(flags, "--cacert", c.CA.File, "--cert", c.Root.Cert.CertFile, "--key", c.Root.Cert.KeyFile)
	}
	if options.Auth {
		flags = append(flags, "--user", c.Root.Name, "--password", c.Root.Password)
	}
	with := func(args ...string) []string { return slices.Concat(args, flags) }
	keys := output(b, nil, etcdctl, with("get", "--prefix", "/bench/", "-w", "json")...)

	far.row(b, "latest", check("", with("latest")...))
	far.row(b, "300 keys", check(keys, with("-f", "-")...))
	// etcdctl 3.4 does not log in to list the members.
	if !options.Auth {
		far.row(b, "etcdctl endpoint health", func(b *testing.B) { output(b, nil, etcdctl, with("endpoint", "health", "--cluster")...) })
	}
}
