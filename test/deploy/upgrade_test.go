//go:build linux

package deploy

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
)

// impatient is for a run that has to time out.
const impatient = "TIMEOUT=12"

func etcdHosts(t *testing.T, env ...string) hosts {
	t.Helper()
	etcd := sandboxtest.StartProcesses(t, sandbox.Options{})
	// One endpoint and a lax quorum, as the settings of a service might have. Neither may weaken the script.
	return hosts{etcd: etcd, env: append(env, "RVOBSERVER_ENDPOINTS="+etcd.Member(0).ClientURL, "RVOBSERVER_QUORUM=1")}
}

func restarts(hosts ...string) (orders []string) {
	for _, host := range hosts {
		orders = append(orders, "stop etcd "+host, "start etcd "+host)
	}
	return orders
}

func restartsOfBoth(hosts ...string) (orders []string) {
	for _, host := range hosts {
		orders = slices.Concat(orders, []string{"stop apiserver " + host}, restarts(host), []string{"start apiserver " + host})
	}
	return orders
}

// keepWriting writes until the function that it returns is called, which fails the test if few writes were made.
func keepWriting(t *testing.T, write func(context.Context) error) (stop func()) {
	var written atomic.Int64
	halt := repeat(t, 1, func(ctx context.Context) {
		attempt, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		if write(attempt) == nil {
			written.Add(1)
		}
		_ = link.Sleep(ctx, 20*time.Millisecond)
	})
	return func() {
		if halt(); written.Load() < 20 {
			t.Errorf("only %d writes were made", written.Load())
		}
	}
}

func TestRestartOfEtcdUnderWrites(t *testing.T) {
	tools.Long(t)
	t.Parallel()
	h := etcdHosts(t)
	defer keepWriting(t, func(ctx context.Context) error {
		_, err := h.etcd.Put(ctx, "/app/load", "x")
		return err
	})()
	h.bare = true
	h.roll(t).want(t, 0, restarts("m0", "m1", "m2"), "restarted: m0 m1 m2")
}

func TestRestartOfAControlPlane(t *testing.T) {
	t.Parallel()
	kubetest.Isolated(t, func(t *testing.T) {
		h := etcdHosts(t, "RVOBSERVER_RESOURCE=configmaps,secrets", "RVOBSERVER_MIN_MEMBERS=etcd=3,apiserver=2")
		c := kubetest.StartDiscoverable(t, kube.Options{Etcd: h.etcd.Endpoints(), Replicas: 2})
		h.replicas, h.kubelet, h.env = c.Replicas, true, append(h.env, "RVOBSERVER_KUBECONFIG="+c.Replicas[0].Kubeconfig(kube.Admin))
		var turn int
		create := func(ctx context.Context) error {
			turn++
			object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "load-"}}
			_, err := c.Replicas[turn%2].Client.CoreV1().ConfigMaps("default").Create(ctx, object, metav1.CreateOptions{})
			return err
		}

		t.Run("under writes", func(t *testing.T) {
			defer keepWriting(t, create)()
			h.roll(t).want(t, 0, slices.Concat(restartsOfBoth("m0", "m1"), restarts("m2")), "restarted: m0 m1 m2")
		})
		t.Run("the other replica is stale", func(t *testing.T) {
			defer keepWriting(t, create)()
			c.Replicas[1].HoldWatches()
			defer c.Replicas[1].ReleaseWatches()
			kubetest.Kubectl(t, c.Replicas[0], "", "create", "configmap", "late")
			h := h
			h.env = append(h.env, impatient)
			h.roll(t).want(t, 1, nil, c.Replicas[1].Addr, "behind", "HALTED at m0")
		})
		t.Run("an alarm comes between the replica and its member", func(t *testing.T) {
			defer func() {
				sandboxtest.Must(t, h.etcd.DisarmAlarms(t.Context()))
				kubetest.Restart(t, c.Replicas[0])
			}()
			h := h
			h.instead = map[string]func(func() error) error{"stop apiserver m0": func(stop func() error) error {
				return errors.Join(stop(), h.etcd.RaiseAlarm(t.Context(), h.etcd.Member(2), sandbox.NoSpace))
			}}
			h.roll(t).want(t, 3, []string{"stop apiserver m0"}, "NOSPACE", "the lock is kept")
		})
	})
}

// abreast runs a few subtests at once, since they mostly wait. Their parents are not parallel:
// more clusters than that starve one another of a small machine, and lose their leaders.
func abreast(t *testing.T) (run func(string, func(*testing.T)), wait func()) {
	var running sync.WaitGroup
	room := make(chan struct{}, 3)
	return func(name string, body func(*testing.T)) {
		room <- struct{}{}
		running.Go(func() {
			defer func() { <-room }()
			t.Run(name, body)
		})
	}, running.Wait
}

func TestRestartRefusesASecondFault(t *testing.T) {
	tools.Long(t)
	run, wait := abreast(t)
	defer wait()
	for _, fault := range []struct {
		name, timeout, cause string
		exit                 int
		inject               func(context.Context, *sandbox.Cluster) error
	}{
		{"cut off", impatient, "m2 is behind", 1, func(_ context.Context, c *sandbox.Cluster) error { c.Member(2).Hold(); return nil }},
		{"alarm", "TIMEOUT=60", "NOSPACE", 3, func(ctx context.Context, c *sandbox.Cluster) error {
			return c.RaiseAlarm(ctx, c.Member(2), sandbox.NoSpace)
		}},
		{"lost write", "TIMEOUT=60", "diverged", 5, loseWrite},
	} {
		// With the leader elsewhere, no election can use up a short timeout.
		inject := func(t *testing.T, c *sandbox.Cluster) error {
			return errors.Join(c.MoveLeader(t.Context(), c.Member(1)), fault.inject(t.Context(), c))
		}
		run(fault.name+" before the run", func(t *testing.T) {
			h := etcdHosts(t, fault.timeout)
			sandboxtest.Must(t, inject(t, h.etcd))
			h.roll(t).want(t, fault.exit, nil, fault.cause, "HALTED at m0")
		})
		run(fault.name+" as the first member returns", func(t *testing.T) {
			h := etcdHosts(t, fault.timeout)
			h.instead = map[string]func(func() error) error{"start etcd m0": func(start func() error) error {
				return errors.Join(start(), inject(t, h.etcd))
			}}
			h.roll(t).want(t, fault.exit, restarts("m0"), fault.cause, "HALTED")
		})
	}
}

func TestRestartComparesTheData(t *testing.T) {
	tools.Long(t)
	run, wait := abreast(t)
	defer wait()
	// halting ends a run at the first order, which shows that the checks before it passed.
	halting := map[string]func(func() error) error{"stop etcd m0": func(func() error) error { return errors.New("no route") }}
	run("old damage", func(t *testing.T) {
		h := etcdHosts(t)
		sandboxtest.Put(t, h.etcd, "/app/flag", "on")
		sandboxtest.Put(t, h.etcd, "/app/later", "1")
		sandboxtest.Damage(t, h.etcd.Member(2), func() error { return h.etcd.Member(2).AlterValue("/app/flag", "no") })
		h.roll(t).want(t, 5, nil, "do not stop m0", "m2 has diverged", "HALTED at m0")

		h.env, h.instead = append(h.env, "COMPARE=no"), halting
		h.roll(t).want(t, 255, []string{"stop etcd m0"})
	})
	run("too few rights", func(t *testing.T) {
		etcd := sandboxtest.Start(t, sandbox.Options{Auth: true})
		h := hosts{etcd: etcd, env: []string{"RVOBSERVER_ENDPOINTS=" + etcd.Member(0).ClientURL, "RVOBSERVER_USER=" + etcd.Limited.Name + ":" + etcd.Limited.Password}}
		h.roll(t).want(t, 3, nil, "do not stop")
	})
}

func loseWrite(ctx context.Context, c *sandbox.Cluster) error {
	return sandboxtest.TryLoseWrite(ctx, c, c.Member(2))
}

func TestRestartDistrustsItsHook(t *testing.T) {
	tools.Long(t)
	run, wait := abreast(t)
	defer wait()
	nothing := func(hosts) error { return nil }
	for _, hook := range []struct {
		name, order string
		does        func(hosts) error
		exit        int
		orders      []string
		text        string
	}{
		{"stops nothing", "stop etcd m0", nothing, 1, []string{"stop etcd m0"}, "etcd did not stop"},
		{"only cuts the member off", "stop etcd m0", func(h hosts) error { h.etcd.Member(0).Hold(); return nil }, 1, []string{"stop etcd m0"}, "etcd did not stop"},
		{"stops another member", "stop etcd m0", func(h hosts) error { h.etcd.Member(1).Stop(); return nil }, 1, []string{"stop etcd m0"}, "etcd did not stop"},
		{"starts nothing", "start etcd m0", nothing, 1, restarts("m0"), "etcd did not start"},
		{"fails", "stop etcd m1", func(hosts) error { return errors.New("no route") }, 255, append(restarts("m0"), "stop etcd m1"), "Finished: m0"},
	} {
		run(hook.name, func(t *testing.T) {
			h := etcdHosts(t, impatient, "SILENCE=5")
			h.instead = map[string]func(func() error) error{hook.order: func(func() error) error { return hook.does(h) }}
			h.roll(t).want(t, hook.exit, hook.orders, hook.text)
		})
	}
	run("the last member returns without a write", func(t *testing.T) {
		h := etcdHosts(t)
		h.instead = map[string]func(func() error) error{"start etcd m2": func(start func() error) error {
			return errors.Join(start(), loseWrite(t.Context(), h.etcd))
		}}
		h.roll(t).want(t, 5, restarts("m0", "m1", "m2"), "m2 has diverged", "Finished: m0 m1\n")
	})
}

func TestRestartReadsAllArgumentsFirst(t *testing.T) {
	hook, good := shipped(t, "deploy/upgrade/systemd-hook.sh"), "m0,etcd=https://m0.example:2379"
	for _, c := range []struct {
		env, args []string
		want      string
	}{
		{args: []string{hook}, want: "at least one host"},
		{args: []string{"absent.sh", good}, want: "absent.sh: no such program"},
		{args: []string{hook, good, ""}, want: "want a host"},
		{args: []string{hook, good, "m1,"}, want: "want etcd=URL"},
		{args: []string{hook, good, "etcd=a,apiserver=b"}, want: "want a host"},
		{args: []string{hook, good, "m1,etcd="}, want: "want etcd=URL"},
		{args: []string{hook, good, "m1,etcd=a,etcd=b"}, want: "at most once"},
		{args: []string{hook, good, "m1,apiserver=a,apiserver=b"}, want: "at most once"},
		{args: []string{hook, good}, env: []string{"TIMEOUT=5m"}, want: "whole seconds"},
		{args: []string{hook, good}, env: []string{"COMPARE=0"}, want: "yes or no"},
	} {
		cmd := script(t, c.env, c.args...)
		output, _ := cmd.CombinedOutput()
		if text := string(output); cmd.ProcessState.ExitCode() != 2 || !strings.Contains(text, c.want) || strings.Contains(text, "== ") {
			t.Errorf("%q: want exit 2 with %q and no step taken, got %v:\n%s", c.args, c.want, cmd.ProcessState, text)
		}
	}
}
