package bench

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

// servePolling is the baseline: a server that polls every member with serializable reads until it has the version.
// It prints its URL, and serves until its standard input ends.
func servePolling(endpoints []string) error {
	var members []*clientv3.Client
	for _, endpoint := range endpoints {
		client, err := clientv3.New(clientv3.Config{Endpoints: []string{endpoint}, Logger: zap.NewNop()})
		if err != nil {
			return err
		}
		members = append(members, client)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Printf("http://%s\n", listener.Addr())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(0)
	}()
	return http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		revision, _ := strconv.ParseInt(r.URL.Query().Get("resourceVersion"), 10, 64)
		group, ctx := errgroup.WithContext(r.Context())
		for _, member := range members {
			group.Go(func() error { return pollFor(ctx, member, revision) })
		}
		if err := group.Wait(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	}))
}

func pollFor(ctx context.Context, member *clientv3.Client, revision int64) error {
	for {
		response, err := member.Get(ctx, "probe", clientv3.WithSerializable(), clientv3.WithCountOnly())
		if err != nil || response.Header.Revision >= revision {
			return err
		}
		time.Sleep(time.Millisecond)
	}
}

// startPolling returns the baseline's URL.
func startPolling(b *testing.B, c *sandbox.Cluster) string {
	cmd := exec.Command(os.Args[0])
	cmd.Env = []string{baselineEnv + "=" + strings.Join(c.Endpoints(), ",")}
	stdin, err := cmd.StdinPipe()
	sandboxtest.Must(b, err)
	stdout, err := cmd.StdoutPipe()
	sandboxtest.Must(b, err)
	sandboxtest.Must(b, cmd.Start())
	b.Cleanup(func() { sandboxtest.Must(b, errors.Join(stdin.Close(), cmd.Wait())) })
	url, err := bufio.NewReader(stdout).ReadString('\n')
	sandboxtest.Must(b, err)
	return strings.TrimSpace(url)
}
