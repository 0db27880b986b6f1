//go:build linux

package deploy

import (
	"net/http"
	"net/url"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/httpapi"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/test/harness"
)

const unitFile = "deploy/systemd/rvobserver.service"

func TestSystemdAcceptsTheUnit(t *testing.T) {
	analyze := tools.Need(t, "systemd-analyze")
	unit := write(t, t.TempDir(), "rvobserver.service", strings.ReplaceAll(read(t, shipped(t, unitFile)), "/usr/local/bin/rvobserver", harness.Binary(t)))
	// An unknown key is only a warning, so any line about the unit is a failure.
	if output, err := exec.Command(analyze, "verify", "--man=no", unit).CombinedOutput(); err != nil || strings.Contains(string(output), "rvobserver") {
		t.Errorf("verify: %v\n%s", err, output)
	}
	if output, err := exec.Command(analyze, "security", "--offline=true", "--threshold=15", unit).CombinedOutput(); err != nil {
		t.Errorf("the exposure is above 1.5 of 10: %v\n%s", err, output)
	}
}

func TestUnitsCommandServesTheExampleConfig(t *testing.T) {
	etcd, dir := sandboxtest.Start(t, sandbox.Options{TLS: true}), t.TempDir()
	_, pair, trust := selfMade(t)
	for name, from := range map[string]string{
		"etcd-ca.crt": etcd.CA.File, "etcd-client.crt": etcd.Root.Cert.CertFile, "etcd-client.key": etcd.Root.Cert.KeyFile,
		"tls.crt": pair.CertFile, "tls.key": pair.KeyFile,
	} {
		write(t, dir, name, read(t, from))
	}
	write(t, dir, "tokens.csv", "secret,deployer,1\n")
	here := strings.NewReplacer("/etc/rvobserver", dir)
	write(t, dir, "config.yaml", here.Replace(read(t, shipped(t, "deploy/systemd/config.yaml"))))
	setting := func(key string) string {
		return regexp.MustCompile(`(?m)^` + key + `=(.*)$`).FindStringSubmatch(here.Replace(read(t, shipped(t, unitFile))))[1]
	}
	if stop, _ := strconv.ParseFloat(setting("TimeoutStopSec"), 64); stop <= httpapi.DefaultShutdownTimeout.Seconds() {
		t.Errorf("TimeoutStopSec=%v cuts the shutdown short", stop)
	}

	s := harness.ServeOptions{
		Args: append(strings.Fields(setting("ExecStart"))[2:], "--endpoints", strings.Join(etcd.Endpoints(), ",")),
		Env:  []string{setting("Environment")}, TLS: trust, Token: "secret",
	}.Start(t)
	wantReport(t, s.Observe(t, version(sandboxtest.Put(t, etcd, "/app/flag", "on"), patient)), observer.VerdictObserved, "3 of 3")
	wantResponse(t, s.As(t, "", trust).Get(t, "/v1/status"), http.StatusUnauthorized, "token")
}

func version(revision int64, timeout string) url.Values {
	return url.Values{"resourceVersion": {strconv.FormatInt(revision, 10)}, "timeout": {timeout}}
}
