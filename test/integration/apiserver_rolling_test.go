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
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/test/harness"
)

// roll replaces the replicas of a plane by ones with other hostnames and addresses.
type roll struct {
	*plane
	// balancer, if there is one, has only ready replicas in rotation.
	balancer *kube.Balancer
	// ways are the flags of each way to ask.
	ways [][]string
	// lapses says that questions wait for the Lease of a stopped replica to lapse.
	lapses bool
}

// replaceBoth starts one successor before its predecessor stops, and the other after.
// The last one is the writer then, and has the flags.
func (r *roll) replaceBoth(t *testing.T, flags ...string) {
	first, err := r.kube.Add()
	sandboxtest.Must(t, err)
	second, err := r.kube.Add()
	sandboxtest.Must(t, err)
	second.Flags = append(second.Flags, flags...)

	r.start(t, first, "3 of 3")
	if r.balancer == nil {
		r.ways[0] = []string{"--kubeconfig", first.Kubeconfig(kube.Admin)} // The service keeps the server that stops.
	}
	r.stop(t, r.writer, "2 of 2")
	r.stop(t, r.other, "1 of 1")
	r.start(t, second, "2 of 2")
	r.writer, r.other = second, first
}

// patient is for questions that wait on the servers, for which a busy machine may need more than the default.
var patient = "--timeout=" + longTimeout.String()

func (r *roll) start(t *testing.T, replica *kube.Replica, count string) {
	t.Helper()
	r.askDuring(t, func() error {
		if err := replica.Start(t.Context()); err != nil || r.balancer == nil {
			return err
		}
		return r.balancer.PutBack(t.Context(), replica)
	}, patient)
	r.askUntil(t, count)
}

func (r *roll) stop(t *testing.T, replica *kube.Replica, count string) {
	t.Helper()
	var flags []string
	if r.lapses {
		flags = []string{patient}
	}
	r.askDuring(t, func() error {
		defer replica.Stop()
		if r.balancer == nil {
			return nil
		}
		return r.balancer.TakeOut(t.Context(), replica)
	}, flags...)
	r.askUntil(t, count, flags...)
}

func (r *roll) askDuring(t *testing.T, change func() error, flags ...string) {
	t.Helper()
	changing, changed := context.WithCancel(context.Background())
	go func() {
		defer changed()
		if err := change(); err != nil {
			t.Error(err)
		}
	}()
	defer func() { <-changing.Done() }()
	for changing.Err() == nil {
		r.ask(t, flags...)
	}
}

func (r *roll) askUntil(t *testing.T, count string, flags ...string) {
	t.Helper()
	sandboxtest.Eventually(t, func() error { return r.ask(t, flags...).judge(observed(count)) })
}

// ask asks every way at once, and ends the test on a warning or a no, unless a replica was too busy to answer.
func (r *roll) ask(t *testing.T, flags ...string) reports {
	t.Helper()
	var running []*harness.Process
	for _, way := range r.ways {
		args := slices.Concat([]string{"check", latest, "--resource=cm", "-o=json"}, way, flags)
		running = append(running, harness.Command{Args: args}.Start(t))
	}
	busy := func(m observer.MemberReport) bool { return m.Reason == "no-answer" || m.Reason == "unconfirmed" }
	all := reports{}
	for i, p := range running {
		result := p.Wait(t)
		report := result.Report(t)
		if !report.OK && !slices.ContainsFunc(members(report), busy) || len(report.Warnings) > 0 {
			t.Fatalf("a false alarm: %v", result)
		} else if !report.OK {
			t.Logf("asking again, after %s", report.Message)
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
	r.lapses = !deletes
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
	// The total may be three, for as long as the stale cache shows a Lease that is deleted.
	h.listed.want(t, write, answer{verdict: observer.VerdictTimeout, says: []string{"1 of "}})
	sandboxtest.Must(t, h.balancer.PutBack(t.Context(), h.other))
	h.listed.want(t, write, answer{verdict: observer.VerdictTimeout, says: []string{"1 of ", "is behind"}})
	opensOn(t, h.other.ReleaseWatches, h.listed.begin(t, write))
}
