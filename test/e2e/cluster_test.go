//go:build e2e && linux

// Package e2e runs the operators' page on a kubeadm control plane of three hosts, which are namespaces of this machine.
// `make e2e` installs the programs, and runs it. machine/ has what the hosts boot.
package e2e

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
)

// patience bounds each command and each wait.
const patience = 20 * time.Minute

// connectionLost is the exit code of ssh when the host goes down.
const connectionLost = 255

var (
	keep       = flag.Bool("keep", false, "leave the cluster up, for the next run to use")
	oldRelease = flag.String("old", "", "the Kubernetes release to upgrade from")
	newRelease = flag.String("new", "", "the Kubernetes release to upgrade to, and of a new cluster")

	checkout, _ = tools.Checkout()
	programs    = filepath.Join(checkout, ".tools/e2e")
	// state has the hosts' disks, logs and sockets. It stays until the next cluster is made.
	state = filepath.Join(programs, "cluster")

	// environment is all that the machines inherit.
	environment = []string{"CLUSTER=" + state, "PATH=" + strings.Join([]string{
		filepath.Join(checkout, "test/e2e/machine/bin"), programs + "/bin", programs + "/debian/usr/bin",
		programs + "/debian/usr/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin",
	}, ":")}
)

// A machine is a host, or the network that joins them.
type machine string

const lan, cp1, cp2, cp3 machine = "lan", "cp1", "cp2", "cp3"

var hosts = []machine{cp1, cp2, cp3}

func TestMain(m *testing.M) {
	flag.Parse()
	if _, err := os.Stat("/sys/fs/cgroup/memory"); err != nil || os.Geteuid() != 0 || *newRelease == "" {
		fmt.Fprintln(os.Stderr, "Run `make e2e`, as root, on a machine with cgroup v1.")
		os.Exit(2)
	}
	code := m.Run()
	if !*keep {
		lan.powerOff()
	}
	os.Exit(code)
}

// try runs a script, which ends at the first command that fails. The output goes to log too, as it comes.
func (m machine) try(script string, log io.Writer) (output string, code int) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var all bytes.Buffer
	ssh := exec.CommandContext(ctx, programs+"/bin/ssh", string(m), "set -eo pipefail\n"+script)
	ssh.Env, ssh.WaitDelay = environment, time.Second
	ssh.Stdout = io.MultiWriter(&all, log)
	ssh.Stderr = ssh.Stdout
	_ = ssh.Run()
	return strings.TrimSpace(all.String()), ssh.ProcessState.ExitCode()
}

// must is for the test's own steps, whose output matters only if they fail.
func (m machine) must(t *testing.T, script string) string {
	t.Helper()
	output, code := m.try(script, io.Discard)
	if code != 0 {
		t.Fatalf("%s: exit %d from %s\n%s\nThe logs are in %s.", m, code, script, output, state)
	}
	return output
}

// await repeats a script until it succeeds.
func (m machine) await(t *testing.T, script string) {
	t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(time.Second) {
		if _, code := m.try(script, io.Discard); code == 0 {
			return
		}
	}
	m.must(t, script)
}

func (m machine) running() bool {
	_, code := m.try("true", io.Discard)
	return code == 0
}

// powerOff returns once nothing of the machine is left.
func (m machine) powerOff() {
	m.try("systemctl poweroff", io.Discard)
	if power, err := os.Open(filepath.Join(state, string(m)+".power")); err == nil {
		defer power.Close()
		_ = syscall.Flock(int(power.Fd()), syscall.LOCK_EX)
	}
}

func (m machine) powerOn(t *testing.T) {
	t.Helper()
	lan.must(t, "setsid --fork power-on "+string(m))
	m.await(t, "ctr version")
}

// install boots a host from a blank disk, with all that it needs to join.
func (m machine) install(t *testing.T, release, keys string) {
	t.Helper()
	m.powerOff()
	sandboxtest.Must(t, os.RemoveAll(filepath.Join(state, string(m))))
	m.powerOn(t)
	m.installRelease(t, release)
	m.must(t, fmt.Sprintf("ln -s '%[1]s/deploy' .; ln -s '%[1]s/bin/rvobserver' '%[1]s/.tools/bin/helm' /usr/local/bin/", checkout))
	m.write(t, keysFile, keys)
}

// installRelease does the work of a package manager and a registry. It restarts nothing.
func (m machine) installRelease(t *testing.T, release string) {
	t.Helper()
	m.must(t, fmt.Sprintf("ln -sf '%s'/kube{adm,ctl,let} /usr/local/bin/", releaseFolder(release)))
	m.load(t, imagesOf(t, release))
}

func (m machine) load(t *testing.T, archive string) {
	t.Helper()
	m.must(t, fmt.Sprintf("ctr --namespace k8s.io images import '%s'", archive))
}

func (m machine) write(t *testing.T, path, text string) {
	t.Helper()
	m.must(t, fmt.Sprintf("install -D -m 600 /dev/stdin %s <<'END'\n%s\nEND", path, text))
}

func releaseFolder(release string) string {
	return filepath.Join(checkout, ".tools", "kubernetes-"+release, "bin")
}

// create makes a new cluster, in place of any other.
func create(t *testing.T, release string) {
	t.Helper()
	lan.powerOff()
	sandboxtest.Must(t, errors.Join(os.RemoveAll(state), os.Mkdir(state, 0o700)))
	start := exec.Command("setsid", "--fork", checkout+"/test/e2e/machine/bin/power-on", string(lan))
	start.Env = environment
	sandboxtest.Must(t, start.Run())
	lan.await(t, `test -S "$CLUSTER/balancer.sock"`)

	keys := encryptionConfig(newKey())
	for _, host := range hosts {
		host.install(t, release, keys)
	}
	cp1.must(t, "sed -i s/RELEASE/v"+release+"/ /etc/kubeadm.yaml; kubeadm init --config /etc/kubeadm.yaml")
	// The checks of `kubeadm upgrade` read the release of CoreDNS, even where that is disabled.
	cp1.must(t, "kubeadm init phase addon coredns --service-cidr 203.0.113.0/24 --kubernetes-version "+release)
	cp1.must(t, "kubectl -n kube-system scale deployment coredns --replicas 0")
	for _, host := range hosts[1:] {
		cp1.must(t, `key=$(kubeadm init phase upload-certs --upload-certs --config /etc/kubeadm.yaml | tail -1)
			ssh `+string(host)+` "$(kubeadm token create --print-join-command)" --control-plane --certificate-key "$key"`)
	}
}

// cluster leaves three sound hosts: those that are up, or else new ones.
func cluster(t *testing.T) {
	t.Helper()
	if !lan.running() {
		create(t, *newRelease)
	}
	awaitHosts(t)
}

// awaitHosts goes by the servers' own word, and not by rvobserver's.
func awaitHosts(t *testing.T) {
	t.Helper()
	for _, host := range hosts {
		host.await(t, "curl -fsm 5 http://127.0.0.1:2381/health; curl -fskm 5 https://127.0.0.1:6443/readyz")
	}
}

// release is that of the host's replica.
func (m machine) release(t *testing.T) string {
	t.Helper()
	return m.must(t, `curl -fsk https://127.0.0.1:6443/version | sed -n 's/.*"gitVersion": "v\(.*\)".*/\1/p'`)
}
