package sandbox

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/rvobserver/rvobserver/internal/sandbox/child"
)

func startProcess(ctx context.Context, m *Member) (*child.Process, error) {
	c := m.cluster
	args := []string{
		"--name=" + m.Name, "--data-dir=" + m.dataDir,
		"--listen-client-urls=" + m.ClientURL, "--advertise-client-urls=" + strings.Join(m.advertisedURLs(), ","),
		"--listen-peer-urls=http://" + m.peerListen, "--initial-advertise-peer-urls=" + m.peerURL,
		"--initial-cluster=" + c.initialCluster(), "--initial-cluster-token=" + clusterToken,
		"--initial-cluster-state=" + m.clusterState(),
		fmt.Sprint("--heartbeat-interval=", heartbeatMillis), fmt.Sprint("--election-timeout=", electionMillis),
		fmt.Sprint("--unsafe-no-fsync=", !c.options.Fsync), fmt.Sprint("--bcrypt-cost=", bcryptCost),
		fmt.Sprint("--quota-backend-bytes=", c.options.QuotaBytes),
		"--pre-vote=true", "--strict-reconfig-check=false", "--logger=zap", "--log-level=warn",
	}
	if m.alone.Load() {
		args = append(args, "--force-new-cluster")
	}
	if c.options.TLS {
		args = append(args, "--client-cert-auth", "--trusted-ca-file="+c.CA.File,
			"--cert-file="+c.serverCert.CertFile, "--key-file="+c.serverCert.KeyFile)
	}
	if c.options.ShortLog {
		args = append(args, fmt.Sprint("--snapshot-count=", shortLogEntries))
		if flag := flagOf(ctx, m.binary, catchUpFlag); flag != "" {
			args = append(args, fmt.Sprint(flag, "=", shortLogEntries))
		}
	}
	if c.options.NotifyEvery > 0 {
		args = append(args, fmt.Sprint(flagOf(ctx, m.binary, "watch-progress-notify-interval"), "=", c.options.NotifyEvery))
	}
	return child.Start(m.LogFile, m.binary, args...)
}

// catchUpFlag sets the number of log entries that are kept behind a snapshot.
const catchUpFlag = "snapshot-catchup-entries"

// flagOf returns a flag as the binary spells it, or nothing if it has none.
func flagOf(ctx context.Context, binary, name string) string {
	help, _ := exec.CommandContext(ctx, binary, "--help").CombinedOutput() // a binary that cannot run fails at its start
	for _, flag := range []string{"--" + name, "--experimental-" + name} {
		if bytes.Contains(help, []byte(flag)) {
			return flag
		}
	}
	return ""
}

// PID is the id of the process that a running member is in.
func (m *Member) PID() int {
	if p, ok := m.current().(*child.Process); ok {
		return p.PID()
	}
	return os.Getpid()
}
