package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/test/harness"
)

func storedKey(i int) string { return fmt.Sprintf("/app/team-%d/item-%d", i%300, i) }

func filled(b *testing.B, keys int) *sandbox.Cluster {
	c, value := sandboxtest.Start(b, sandbox.Options{}), strings.Repeat("v", 500)
	sandboxtest.Fill(b, c, keys, func(i int) (string, string) { return storedKey(i), value })
	sandboxtest.Must(b, c.WaitHealthy(b.Context()))
	return c
}

// differ runs diff at full speed, and keeps the most memory that any run took.
type differ struct {
	args    []string
	exit    int
	peakMiB float64
}

func (d *differ) turn(b *testing.B) result {
	return load(b, 1, func(ctx context.Context) error {
		cmd := exec.CommandContext(ctx, harness.Binary(b), append([]string{"diff", "--rate=0"}, d.args...)...)
		var output bytes.Buffer
		cmd.Env, cmd.Stdout, cmd.Stderr = []string{}, &output, &output
		if err := cmd.Start(); err != nil {
			return err
		}
		ctx, stop := context.WithCancel(ctx)
		peak := make(chan float64)
		go func() { peak <- peakMiB(ctx, cmd.Process.Pid) }()
		err := cmd.Wait()
		stop()
		if d.peakMiB = max(d.peakMiB, <-peak); cmd.ProcessState.ExitCode() != d.exit {
			return errors.Join(err, fmt.Errorf("want exit %d:\n%s", d.exit, &output))
		}
		return nil
	})
}

// peakMiB follows a process's high-water mark on Linux. The one that wait returns would count the memory of its parent.
func peakMiB(ctx context.Context, pid int) (peak float64) {
	for link.Sleep(ctx, 10*time.Millisecond) == nil {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		if _, rest, found := strings.Cut(string(status), "VmHWM:"); found {
			kiB, _ := strconv.ParseFloat(strings.Fields(rest)[0], 64)
			peak = kiB / 1024
		}
	}
	return peak
}

func BenchmarkDiffOfMembers(b *testing.B) {
	etcdctl := tools.Need(b, "etcdctl")
	for _, keys := range []int{50_000, 500_000} {
		b.Run(fmt.Sprint(keys, " keys"), func(b *testing.B) {
			c, dir := filled(b, keys), b.TempDir()
			shell := func(script string) func() result {
				return func() result {
					return load(b, 1, func(ctx context.Context) error {
						cmd := exec.CommandContext(ctx, "sh", append([]string{"-ec", script, etcdctl}, c.Endpoints()...)...)
						cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "ETCDCTL_COMMAND_TIMEOUT=5m"}
						return cmd.Run()
					})
				}
			}
			d := &differ{args: []string{"--endpoints", strings.Join(c.Endpoints(), ",")}}
			equal := compete(func() result { return d.turn(b) }, shell(`exec "$0" endpoint hashkv --cluster --endpoints "$1"`))

			m := sandboxtest.Follower(b, c)
			sandboxtest.Damage(b, m, func() error { return m.AlterValue(storedKey(keys/2), "altered") })
			d.exit = 5
			altered := compete(func() result { return d.turn(b) }, shell(`
				n=0; for member; do n=$((n+1)); "$0" get --prefix '' --endpoints "$member" >dump$n; done
				if cmp -s dump1 dump2 && cmp -s dump1 dump3; then exit 1; fi`))
			if dump, err := os.Stat(filepath.Join(dir, "dump3")); err != nil || dump.Size() < int64(500*keys) {
				b.Fatalf("the baseline dumped too little: %v", err)
			}
			figures(b, map[string]float64{
				"equal-s": equal[0].p50, "equal/hashkv": equal[0].p50 / equal[1].p50,
				"altered-s": altered[0].p50, "altered/dumps": altered[0].p50 / altered[1].p50, "MiB": d.peakMiB,
			})
		})
	}
}

// BenchmarkDiffOfLargeValues measures what diff adds to a member's memory, where large values follow small ones.
// That depends on where in a page they begin, so each run has a few more small keys, and the worst counts.
func BenchmarkDiffOfLargeValues(b *testing.B) {
	programs := sandboxtest.Binaries()
	if len(programs) == 0 {
		programs = []string{tools.Need(b, "etcd")}
	}
	// A long log would keep the values in memory, and with them as much room for garbage.
	c := sandboxtest.Start(b, sandbox.Options{Size: 1, Binaries: programs, ShortLog: true})
	m, large := c.Member(0), strings.Repeat("v", 1e6)
	for i := range 300 {
		sandboxtest.Put(b, c, fmt.Sprint("/app/z", i), large)
	}
	var before, added float64
	for small := 5000; small < 5064; small += 8 {
		sandboxtest.Fill(b, c, small, func(i int) (string, string) { return fmt.Sprint("/app/", i), "v" })
		m.Stop() // A new process has no spare memory from earlier work.
		sandboxtest.Must(b, m.Start(b.Context()))
		sandboxtest.Must(b, c.WaitHealthy(b.Context()))
		idle := anonymousMiB(b, m.PID())
		diff := harness.Command{Args: []string{"diff", "--rate=0", "--prefix=/", "--endpoints", m.ClientURL}}.Start(b)
		for ; diff.Running(); time.Sleep(5 * time.Millisecond) {
			if grown := anonymousMiB(b, m.PID()) - idle; grown > added {
				before, added = idle, grown
			}
		}
		if result := diff.Wait(b); result.Exit != 0 {
			b.Fatal(result)
		}
	}
	figures(b, map[string]float64{"before-MiB": before, "added-MiB": added})
}

// anonymousMiB leaves out mapped files, such as etcd's database, which the kernel can drop. It needs Linux.
func anonymousMiB(b *testing.B, pid int) float64 {
	process, err := procfs.NewProc(pid)
	sandboxtest.Must(b, err)
	status, err := process.NewStatus()
	sandboxtest.Must(b, err)
	return float64(status.RssAnon) / mib
}

func BenchmarkDiffOfCaches(b *testing.B) {
	c := kubetest.Start(b, kube.Options{Etcd: sandboxtest.Start(b, sandbox.Options{Size: 1}).Endpoints(), Replicas: 2})
	var created int
	for _, objects := range []int{5000, 50_000} {
		b.Run(fmt.Sprint(objects, " objects"), func(b *testing.B) {
			group, ctx := errgroup.WithContext(b.Context())
			group.SetLimit(32)
			for ; created < objects; created++ {
				object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("bench-", created)}, Data: map[string]string{"v": strings.Repeat("v", 500)}}
				group.Go(func() error {
					_, err := c.Replicas[0].Client.CoreV1().ConfigMaps("default").Create(ctx, object, metav1.CreateOptions{})
					return err
				})
			}
			sandboxtest.Must(b, group.Wait())
			d := &differ{args: []string{"--kubeconfig", c.Replicas[0].Kubeconfig(kube.Admin), "--apiservers", strings.Join(c.URLs(), ","), "--resource=cm"}}
			r := compete(func() result { return d.turn(b) })
			figures(b, map[string]float64{"s": r[0].p50, "MiB": d.peakMiB})
		})
	}
}

// BenchmarkScrub has one client write about 500 times a second, beside a service that scrubs and one that does not.
func BenchmarkScrub(b *testing.B) {
	c := filled(b, 500_000)
	write := writer(b, c, 1000, 100)
	writing := func(scrubbing bool, args ...string) func() result {
		return func() result {
			service := serve(b, c, args...)
			sandboxtest.Eventually(b, func() error {
				if s := service.Status(b); !s.Healthy || scrubbing && !s.Scrub.Running {
					return fmt.Errorf("not yet: %+v", s)
				}
				return nil
			})
			var took []float64
			for range 3000 {
				sandboxtest.Must(b, link.Sleep(b.Context(), time.Millisecond))
				start := time.Now()
				_, err := write(b.Context())
				sandboxtest.Must(b, err)
				took = append(took, time.Since(start).Seconds())
			}
			if scrubbing && !service.Status(b).Scrub.LastRun.IsZero() {
				b.Fatal("the scrub ended before the writer")
			}
			service.Signal(b, syscall.SIGTERM)
			service.Wait(b)
			return result{p99: quantile(took, 0.99)}
		}
	}
	r := compete(writing(true, "--scrub-interval=1h"), writing(false))
	figures(b, map[string]float64{"p99-ms-without": r[1].p99 * 1e3, "p99-with/without": r[0].p99 / r[1].p99})
}
