//go:build linux

package deploy

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/test/harness"
)

// hosts stands in for the machines that the shipped hooks reach by ssh. Host i is named as etcd
// member i, and runs it and replica i, if there is one.
type hosts struct {
	etcd     *sandbox.Cluster
	replicas []*kube.Replica
	// env is the script's environment, apart from PATH.
	env []string
	// kubelet picks kubeadm's hook, whose commands return before they take effect.
	kubelet bool
	// bare names each host without its URLs.
	bare bool
	// instead replaces orders, such as "stop etcd m0". It gets the real action.
	instead map[string]func(act func() error) error
}

type server interface {
	Stop()
	Start(context.Context) error
}

// A roll is one finished run of the script.
type roll struct {
	exit   int
	output string
	orders []string
}

// roll runs the script on every host.
func (h hosts) roll(t *testing.T) (r roll) {
	t.Helper()
	hook := "systemd-hook.sh"
	if h.kubelet {
		hook = "kubeadm-hook.sh"
	}
	args, servers := []string{shipped(t, "deploy/upgrade/"+hook)}, map[string]server{}
	for i, m := range h.etcd.Members() {
		arg := m.Name + ",etcd=" + m.ClientURL
		servers["etcd "+m.Name] = m
		if i < len(h.replicas) {
			arg += ",apiserver=" + h.replicas[i].URL
			servers["apiserver "+m.Name] = h.replicas[i]
		}
		if h.bare {
			arg = m.Name
		}
		args = append(args, arg)
	}
	cmd := script(t, h.env, args...)
	commands, fromSSH, err := os.Pipe()
	sandboxtest.Must(t, err)
	toSSH, statuses, err := os.Pipe()
	sandboxtest.Must(t, err)
	defer func() { commands.Close(); toSSH.Close(); statuses.Close() }()
	cmd.ExtraFiles = []*os.File{fromSSH, toSSH}

	var running sync.WaitGroup
	running.Go(func() {
		var late sync.WaitGroup
		defer late.Wait()
		var waiting sync.Mutex // held until an order starts to take effect
		var acting sync.Mutex
		for lines := bufio.NewScanner(commands); lines.Scan(); {
			action, target := understand(lines.Text())
			order, s := action+" "+target, servers[target]
			r.orders = append(r.orders, order)
			act := func() error {
				acting.Lock()
				defer acting.Unlock()
				if action == "start" {
					return s.Start(t.Context())
				}
				s.Stop()
				return nil
			}
			var err error
			switch {
			case s == nil:
				err = fmt.Errorf("ssh %s: no such command", lines.Text())
			case h.instead[order] != nil:
				err = h.instead[order](act)
			case !h.kubelet:
				err = act()
			case !waiting.TryLock():
				err = fmt.Errorf("%s came before the last order had taken effect", order)
			default:
				late.Go(func() {
					time.Sleep(500 * time.Millisecond) // the fault itself: a kubelet that has yet to look
					waiting.Unlock()
					if err := act(); err != nil {
						t.Errorf("%s: %v", order, err)
					}
				})
			}
			if err != nil {
				t.Log(err)
				fmt.Fprintln(statuses, 255)
			} else {
				fmt.Fprintln(statuses, 0)
			}
		}
	})
	output, _ := cmd.CombinedOutput()
	fromSSH.Close()
	running.Wait()
	r.exit, r.output = cmd.ProcessState.ExitCode(), string(output)
	return r
}

// understand turns the arguments of ssh into an action and a target such as "etcd m0".
func understand(line string) (action, target string) {
	host, command, _ := strings.Cut(strings.TrimPrefix(line, "-n "), " sudo ")
	for tier, name := range map[string]string{"etcd": "etcd", "apiserver": "kube-apiserver"} {
		live, parked := "/etc/kubernetes/manifests/"+name+".yaml", "/etc/kubernetes/"+name+".yaml.parked"
		switch command {
		case "systemctl stop " + name, "mv " + live + " " + parked:
			return "stop", tier + " " + host
		case "systemctl start " + name, "mv " + parked + " " + live:
			return "start", tier + " " + host
		}
	}
	return "", ""
}

// script prepares rolling-restart.sh, with a PATH that holds no real ssh.
func script(t *testing.T, env []string, args ...string) *exec.Cmd {
	t.Helper()
	bin := t.TempDir()
	sandboxtest.Must(t, os.Symlink(shipped(t, "test/deploy/testdata/ssh"), filepath.Join(bin, "ssh")))
	sandboxtest.Must(t, os.Symlink(harness.Binary(t), filepath.Join(bin, "rvobserver")))
	for _, name := range []string{"cat", "date", "sleep"} {
		path, err := exec.LookPath(name)
		sandboxtest.Must(t, err)
		sandboxtest.Must(t, os.Symlink(path, filepath.Join(bin, name)))
	}
	cmd := exec.CommandContext(t.Context(), shipped(t, "deploy/upgrade/rolling-restart.sh"), args...)
	cmd.Env = slices.Concat([]string{"PATH=" + bin, "TIMEOUT=60", "SILENCE=3"}, env)
	return cmd
}

func (r roll) want(t *testing.T, exit int, orders []string, texts ...string) {
	t.Helper()
	missing := slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(r.output, text) })
	if r.exit != exit || !slices.Equal(r.orders, orders) || missing {
		t.Fatalf("got exit %d after %q\nwant exit %d after %q, with %q\n%s", r.exit, r.orders, exit, orders, texts, r.output)
	}
	t.Log(r.output)
}
