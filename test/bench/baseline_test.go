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
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

// serveBaselines prints its URL, and serves until its standard input ends.
func serveBaselines(endpoints []string) error {
	var members []*clientv3.Client
	for _, endpoint := range endpoints {
		client, err := clientv3.New(clientv3.Config{Endpoints: []string{endpoint}, Logger: zap.NewNop()})
		if err != nil {
			return err
		}
		members = append(members, client)
	}
	onEach := func(ask func(context.Context, *clientv3.Client, int64) error) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			revision, _ := strconv.ParseInt(r.URL.Query().Get("resourceVersion"), 10, 64)
			group, ctx := errgroup.WithContext(r.Context())
			for _, member := range members {
				group.Go(func() error { return ask(ctx, member, revision) })
			}
			if err := group.Wait(); err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
			}
		}
	}
	http.Handle("/watch", onEach(watchFor))
	http.Handle("/poll", onEach(pollFor))
	http.HandleFunc("/drain", func(w http.ResponseWriter, r *http.Request) {
		var draining sync.WaitGroup
		defer draining.Wait()
		for _, member := range members {
			events := member.Watch(r.Context(), "", clientv3.WithPrefix())
			draining.Go(func() {
				for range events { // Receiving is all the work.
				}
			})
		}
		w.(http.Flusher).Flush()
	})
	http.HandleFunc("/empty", func(http.ResponseWriter, *http.Request) {})

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Printf("http://%s\n", listener.Addr())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(0)
	}()
	return http.Serve(listener, nil)
}

func watchFor(ctx context.Context, member *clientv3.Client, revision int64) error {
	for response := range member.Watch(ctx, "", clientv3.WithPrefix(), clientv3.WithRev(revision)) {
		if len(response.Events) > 0 && response.Events[0].Kv.ModRevision == revision {
			return nil
		}
	}
	return errors.New("the watch ended")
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

// startBaselines returns the URL that has /watch, /poll, /drain and /empty under it.
func startBaselines(b *testing.B, c *sandbox.Cluster) string {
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
