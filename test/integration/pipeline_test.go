package integration

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/test/harness"
)

// pipelineRuns is how often an operator is installed and used. A flag would not reach the isolated process.
func pipelineRuns(t *testing.T) int {
	runs, err := strconv.Atoi(cmp.Or(os.Getenv("PIPELINE_RUNS"), "2"))
	sandboxtest.Must(t, err)
	return runs
}

// shell runs scripts with the real programs, against one cluster and no other.
type shell []string

var shellPrograms = []string{"kubectl", "helm", "etcdctl", "curl"}

func newShell(t *testing.T, kubeconfig string) shell {
	bin := t.TempDir()
	sandboxtest.Must(t, os.Symlink(harness.Binary(t), filepath.Join(bin, "rvobserver")))
	for _, name := range shellPrograms {
		sandboxtest.Must(t, os.Symlink(tools.Need(t, name), filepath.Join(bin, name)))
	}
	return shell{"PATH=" + bin + ":/usr/bin:/bin", "HOME=" + t.TempDir(), "KUBECONFIG=" + kubeconfig}
}

func (s shell) command(t *testing.T, dir, script string, env ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", script)
	cmd.Dir, cmd.Env = dir, append(env, s...)
	return cmd
}

func (s shell) run(t *testing.T, dir, script string, env ...string) error {
	if output, err := s.command(t, dir, script, env...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w:\n%s\n%s", err, script, output)
	}
	return nil
}

// TestPipelines has two replicas behind haproxy, as a provider runs them, and one of them hears etcd late.
func TestPipelines(t *testing.T) {
	needKubernetes(t)
	for _, name := range shellPrograms {
		tools.Need(t, name)
	}
	t.Parallel()
	kubetest.Isolated(t, func(t *testing.T) {
		etcd := sandboxtest.Start(t, sandbox.Options{})
		c, balancer := kubetest.StartHosted(t, kube.Options{Etcd: etcd.Endpoints(), Replicas: 2})
		sh := newShell(t, balancer.Kubeconfig(kube.Admin))
		c.Replicas[1].Etcd.Delay(50 * time.Millisecond)
		t.Run("the manual", func(t *testing.T) { testManual(t, sh, etcd) })
		t.Run("install and use", func(t *testing.T) { testInstallAndUse(t, sh) })
	})
}

const (
	installByKubectl = `helm template $RUN . | kubectl apply -f - -o name | $GATE`
	installByHelm    = `helm install $RUN . -o json | $GATE`
	// use is by a user who had no right before. The policy comes first, since the first write of a new kind takes two seconds.
	use = `
		if said=$(kubectl --as $RUN create configmap $RUN 2>&1); then echo "the policy is not in effect"; exit 1; fi
		case $said in *"is not allowed by $RUN"*) ;; *) echo "$said"; exit 1 ;; esac
		echo "{\"apiVersion\": \"$RUN.example.com/v1\", \"kind\": \"Thing\", \"metadata\": {\"name\": \"first\"}}" | kubectl --as $RUN create -f -`
)

func testInstallAndUse(t *testing.T, sh shell) {
	run := func(name string, i int, gate string) error {
		name = fmt.Sprint(name, i)
		return sh.run(t, "testdata/operator", []string{installByKubectl, installByHelm}[i%2]+use, "RUN="+name, "GATE="+gate)
	}
	for i := range pipelineRuns(t) {
		if err := run("gated", i, "rvobserver check latest -f - --timeout 1m"); err != nil {
			t.Errorf("run %d, with the gate: %v", i, err)
		}
	}
	var failed, runs int
	for ; runs < pipelineRuns(t) || failed == 0 && runs < 30; runs++ {
		if err := run("bare", runs, "cat"); err != nil && !strings.HasSuffix(err.Error(), "the policy is not in effect\n") && !strings.Contains(err.Error(), "no matches for kind") {
			t.Logf("run %d, without the gate: %v", runs, err)
		} else if err != nil {
			failed++
		}
	}
	t.Logf("%d runs with the gate; without it, %d of %d met a policy or CRD that was not in effect", pipelineRuns(t), failed, runs)
	if failed == 0 {
		t.Error("the gate was not needed, so this shows nothing")
	}
}
