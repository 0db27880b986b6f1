package integration

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/test/harness"
)

func TestEndpointsThatEtcdctlAccepts(t *testing.T) {
	program := tools.Need(t, "etcdctl")
	t.Parallel()
	m := sandboxtest.Start(t, sandbox.Options{Size: 1}).Member(0)
	timeout := longTimeout.String()
	for _, form := range []string{"@,", ",@", "@,,@", "@, @", "@\n", `"@","http://@"`, "HTTP://@/", "http://@/v3", "http://@?a=b"} {
		env := []string{"ETCDCTL_API=3", "ETCDCTL_ENDPOINTS=" + strings.ReplaceAll(form, "@", m.Addr)}
		cmd := exec.CommandContext(t.Context(), program, "get", "a", "--dial-timeout", timeout, "--command-timeout", timeout)
		cmd.Env = env
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%q: etcdctl: %v\n%s", form, err, output)
		}
		r := harness.Command{Args: []string{"check", latest, "-o", "json", "--timeout", timeout}, Env: env}.Run(t)
		if !strings.Contains(r.Stdout, "1 of 1 members observed") {
			t.Errorf("%q: %v", form, r)
		}
	}
}

func (p *plane) testWatchEvents(t *testing.T) {
	before := p.writeConfigMap(t, "watched", "1")
	p.goStale(t)
	p.writeConfigMap(t, "watched", "2")
	p.kubectl(t, "delete configmap watched")
	p.writeConfigMap(t, "watched-last", "1")
	var events string
	sandboxtest.Eventually(t, func() error {
		events = p.kubectl(t, "get --raw /api/v1/namespaces/default/configmaps?watch=1&allowWatchBookmarks=true&timeoutSeconds=3&resourceVersion="+before.version)
		if !strings.Contains(events, "watched-last") {
			return fmt.Errorf("the watch showed only %s", events)
		}
		return nil
	})
	p.heldBack(t, p.both, question{input: events})
}
