package bench

import (
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/test/harness"
)

const mib = 1 << 20

// statusOf needs Linux, as does cpuSeconds.
func statusOf(pid int) (procfs.ProcStatus, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStatus{}, err
	}
	return process.NewStatus()
}

func memory(b *testing.B, pid int) procfs.ProcStatus {
	status, err := statusOf(pid)
	sandboxtest.Must(b, err)
	return status
}

// peakMiB is the most resident memory that a service has had.
func peakMiB(b *testing.B, service *harness.Service) float64 {
	return float64(memory(b, service.PID()).VmHWM) / mib
}

// anonymousMiB leaves out mapped files, such as etcd's database, which the kernel can drop.
func anonymousMiB(b *testing.B, pid int) float64 { return float64(memory(b, pid).RssAnon) / mib }

func cpuSeconds(b *testing.B, pid int) float64 {
	process, err := procfs.NewProc(pid)
	sandboxtest.Must(b, err)
	stat, err := process.Stat()
	sandboxtest.Must(b, err)
	return stat.CPUTime()
}

func replicasCPU(b *testing.B, c *kube.Cluster) (seconds float64) {
	for _, r := range c.Replicas {
		seconds += cpuSeconds(b, r.PID())
	}
	return seconds
}

// commandCost is what one run of a command took.
type commandCost struct {
	harness.Result
	seconds, peakMiB float64
}

// measured samples the peak memory while the command runs. The peak that wait returns would count that of its parent.
func measured(b *testing.B, args ...string) (cost commandCost) {
	harness.Binary(b) // built before the clock starts
	start, command := time.Now(), harness.Command{Args: args}.Start(b)
	for ; command.Running(); time.Sleep(5 * time.Millisecond) {
		if status, err := statusOf(command.PID()); err == nil { // It may have just ended.
			cost.peakMiB = max(cost.peakMiB, float64(status.VmHWM)/mib)
		}
	}
	cost.Result, cost.seconds = command.Wait(b), time.Since(start).Seconds()
	return cost
}
