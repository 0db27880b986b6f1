package integration

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
)

// etcdctl runs the real one, and ends the test unless it succeeds. A health check goes
// to every member, and anything else to the leader.
func etcdctl(t *testing.T, c *sandbox.Cluster, stdin string, args ...string) string {
	t.Helper()
	target := "--endpoints=" + sandboxtest.Leader(t, c).ClientURL
	if args[0] == "endpoint" {
		target = endpoints(c)
	}
	flags := []string{target, "--dial-timeout=" + longTimeout.String(), "--command-timeout=" + longTimeout.String()}
	cmd := exec.CommandContext(t.Context(), tools.Need(t, "etcdctl"), append(flags, args...)...)
	var stderr strings.Builder
	cmd.Env, cmd.Stdin, cmd.Stderr = []string{"ETCDCTL_API=3"}, strings.NewReader(stdin), &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("etcdctl %q: %v\n%s", args, err, &stderr)
	}
	return string(output)
}

func TestEtcdctlOutput(t *testing.T) {
	tools.Need(t, "etcdctl")
	c, g := startEtcd(t, sandbox.Options{})
	sandboxtest.Put(t, c, "/app/old", "0")
	sandboxtest.Put(t, c, "/app/older", "0")

	// The member gets none of these writes, so each input must wait for it.
	held := sandboxtest.Follower(t, c)
	held.Hold()
	var waiting []*asked
	var input string
	for _, command := range []struct{ stdin, args string }{
		{"", "put /app/a 1 -w json"},
		{"", "put /app/b 2 -w fields"},
		{"", "put /app/c 3 -w json --hex"},
		{"", "del /app/old -w json"},
		{"", "del /app/absent -w json"},
		{"\nput /app/d 4\ndel /app/older\n\n\n", "txn -w json"},
		{"", "get /app/ --prefix -w json"},
	} {
		input = etcdctl(t, c, command.stdin, strings.Fields(command.args)...)
		g.want(t, question{input: input, quorum: "majority"}, observed())
		waiting = append(waiting, g.begin(t, question{input: input}))
	}
	for way, r := range g.want(t, question{input: input}, behind(held.Name, "0 of 4 items")) {
		if r.Items[0].Key != "/app/a" || r.Items[3].Key != "/app/d" {
			t.Errorf("%s: the items are not the keys in order: %+v", way, r.Items)
		}
	}
	opensOn(t, held.Release, waiting...)

	t.Run("plain output", func(t *testing.T) {
		g.want(t, question{input: etcdctl(t, c, "", "put", "/app/a", "5")}, invalid("-w json"))
	})
	t.Run("output that shows no write", func(t *testing.T) {
		const comparison = "value(\"/app/a\") = \"never\"\n\nput /app/a 6\n\n"
		for _, format := range []string{"json", "fields"} {
			txn := func(script string) question { return question{input: etcdctl(t, c, script, "txn", "-w", format)} }
			g.want(t, txn(comparison+"get /app/a\n\n"), invalid("comparison failed"))
			g.want(t, txn(comparison+"put /app/else 1\n\n"), observed())
			g.want(t, txn("\ndel /app/absent\n\n\n"), invalid("nothing was written"))
		}
		g.want(t, question{input: etcdctl(t, c, "", "del", "/app/absent", "-w", "fields")}, invalid("nothing was written"))
	})
	t.Run("output of another cluster", func(t *testing.T) {
		other := sandboxtest.Start(t, sandbox.Options{Size: 1})
		g.want(t, question{input: etcdctl(t, other, "", "put", "/app/old", "0", "-w", "json")}, invalid("cluster"))
	})
}
