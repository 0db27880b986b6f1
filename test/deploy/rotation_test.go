//go:build linux

package deploy

import (
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/certs"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/test/harness"
)

func TestEtcdCertificatesRotate(t *testing.T) {
	t.Parallel()
	etcd, dir := sandboxtest.Start(t, sandbox.Options{Size: 1, TLS: true}), t.TempDir()
	install := func(ca *certs.CA, pair certs.Pair) []string {
		return []string{
			"--cacert", write(t, dir, "ca.crt", read(t, ca.File)),
			"--cert", write(t, dir, "tls.crt", read(t, pair.CertFile)), "--key", write(t, dir, "tls.key", read(t, pair.KeyFile)),
		}
	}
	s := harness.Serve(t, append(install(etcd.CA, etcd.Root.Cert), "--endpoints", etcd.Member(0).ClientURL)...)
	await := func(verdict observer.Verdict, text string) {
		t.Helper()
		fields := version(sandboxtest.Put(t, etcd, "/app/flag", "on"), "5s")
		sandboxtest.Eventually(t, func() error { return differs(s.Observe(t, fields), verdict, text) })
	}
	await(observer.VerdictObserved, "")

	// Each refusal shows that the old file is no longer in use.
	otherCA, foreign, _ := selfMade(t)
	install(otherCA, foreign)
	await(observer.VerdictObserved, "") // an open connection is kept
	sandboxtest.Must(t, etcd.Member(0).Restart(t.Context()))
	await(observer.VerdictUnavailable, "check --cacert")
	install(etcd.CA, foreign)
	await(observer.VerdictUnavailable, "give a client certificate that it trusts")
	renewed, err := etcd.CA.Issue(certs.Request{Name: "rvobserver"})
	sandboxtest.Must(t, err)
	install(etcd.CA, renewed)
	await(observer.VerdictObserved, "")
}
