package integration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/test/harness"
)

// roll replaces the replicas of a plane by ones with other hostnames and addresses.
type roll struct {
	*plane
	// balancer, if there is one, has only ready replicas in rotation.
	balancer *kube.Balancer
	// ways are the flags of each way to ask.
	ways [][]string
}

// replaceBoth starts one successor before its predecessor stops, and the other after.
// The last one is the writer then, and has the flags.
func (r *roll) replaceBoth(t *testing.T, flags ...string) {
	first, err := r.kube.Add()
	sandboxtest.Must(t, err)
	second, err := r.kube.Add()
	sandboxtest.Must(t, err)
	second.Flags = append(second.Flags, flags...)

	r.step(t, "3 of 3", r.start(first))
	if r.balancer == nil {
		r.ways[0] = []string{"--kubeconfig", first.Kubeconfig(kube.Admin)} // The service keeps the server that stops.
	}
	r.step(t, "2 of 2", r.stop(r.writer))
	r.step(t, "1 of 1", r.stop(r.other))
	r.step(t, "2 of 2", r.start(second))
	r.writer, r.other = second, first
}

func (r *roll) start(replica *kube.Replica) func(context.Context) error {
	return func(ctx context.Context) error {
		if err := replica.Start(ctx); err != nil || r.balancer == nil {
			return err
		}
		return r.balancer.PutBack(ctx, replica)
	}
}

func (r *roll) stop(replica *kube.Replica) func(context.Context) error {
	return func(ctx context.Context) error {
		defer replica.Stop()
		if r.balancer == nil {
			return nil
		}
		return r.balancer.TakeOut(ctx, replica)
	}
}

// step asks for as long as a change takes, and then until every way has the new count. Each answer must be a quiet yes.
func (r *roll) step(t *testing.T, count string, change func(context.Context) error) {
	t.Helper()
	changing, changed := context.WithCancel(context.Background())
	go func() {
		defer changed()
		if err := change(t.Context()); err != nil {
			t.Error(err)
		}
	}()
	defer func() { <-changing.Done() }()
	for changing.Err() == nil {
		r.ask(t)
	}
	sandboxtest.Eventually(t, func() error { return r.ask(t).judge(observed(count)) })
}

func (r *roll) ask(t *testing.T) reports {
	t.Helper()
	var running []*harness.Process
	for _, way := range r.ways {
		running = append(running, harness.Command{Args: slices.Concat([]string{"check", latest, "--resource=cm", "-o=json"}, way)}.Start(t))
	}
	all := reports{}
	for i, p := range running {
		result := p.Wait(t)
		report := result.Report(t)
		if !report.OK || len(report.Warnings) > 0 {
			t.Fatalf("a false alarm: %v", result)
		}
		all[r.ways[i][0]] = report
	}
	return all
}

func TestRollingReplacement(t *testing.T) {
	needKubernetes(t)
	t.Parallel()
	kubetest.Isolated(t, func(t *testing.T) {
		r := roll{plane: discoverable(t)}
		g := newGate(t, "--kubeconfig", r.writer.Kubeconfig(kube.Admin))
		r.ways = [][]string{g.flags, g.viaService().flags}
		r.replaceBoth(t)
	})
}

// deletesItsLease reports whether a replica does that as it begins to stop.
func deletesItsLease(t *testing.T, r *kube.Replica) bool {
	info, err := r.Client.ServerVersion()
	sandboxtest.Must(t, err)
	return version.MustParseGeneric(info.GitVersion).AtLeast(version.MajorMinor(1, 35))
}

func (h *hosted) testRollingReplacement(t *testing.T) {
	r := roll{plane: &h.plane, balancer: h.balancer, ways: [][]string{h.listed.flags, h.listed.viaService().flags}}
	deletes := deletesItsLease(t, h.writer)
	if !deletes {
		// A Lease that is left behind must lapse, which leaves a busy machine too little of the default.
		for i, way := range r.ways {
			r.ways[i] = append(slices.Clip(way), "--timeout=50s")
		}
	}
	r.replaceBoth(t, "--shutdown-delay-duration=1h")

	// A replica that drains serves on, with or without its Lease. It must not pass for the stale one.
	h.goStale(t)
	write := h.writeConfigMap(t, "draining", "1")
	sandboxtest.Must(t, h.balancer.TakeOut(t.Context(), h.other))
	h.writer.Drain()
	sandboxtest.Eventually(t, func() error {
		if err := h.writer.Ready(t.Context()); err == nil || !strings.Contains(err.Error(), "[-]shutdown") {
			return errors.Join(errors.New("it does not drain yet"), err)
		}
		its := metav1.ListOptions{LabelSelector: "kubernetes.io/hostname=replica-3"}
		leases, err := h.writer.Client.CoordinationV1().Leases(metav1.NamespaceSystem).List(t.Context(), its)
		if err == nil && (len(leases.Items) == 0) != deletes {
			return fmt.Errorf("it has %d Leases", len(leases.Items))
		}
		return err
	})
	h.listed.want(t, write, oneOfTwo())
	sandboxtest.Must(t, h.balancer.PutBack(t.Context(), h.other))
	h.listed.want(t, write, oneOfTwo("is behind"))
	opensOn(t, h.other.ReleaseWatches, h.listed.begin(t, write))
}
