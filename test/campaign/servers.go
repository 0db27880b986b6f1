package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/child"
	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/internal/sandbox/port"
)

const (
	// intactMembers is how many members, from the first, take writes and serve replicas. Only the one
	// after them is ever corrupted, so an acknowledged version is always a true one.
	intactMembers = 2

	namespace = "campaign"
	// patience is how long servers may take to start or heal.
	patience = 5 * time.Minute
)

// servers are the processes of one round.
type servers struct {
	etcd *sandbox.Cluster
	// plane is nil in a round without replicas.
	plane *plane
	// reach are the flags that lead a gate to the members and replicas.
	reach   []string
	gateURL string

	gate     *child.Process
	gateArgs []string
	dir      string
	undo     []func()
}

func startServers(ctx context.Context, r round, rec *recorder, dir string) (_ *servers, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	s := &servers{dir: dir}
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	if s.etcd, err = sandbox.Start(ctx, sandbox.Options{Binaries: r.etcd, ShortLog: true}); err != nil {
		return nil, err
	}
	s.undo = append(s.undo, s.etcd.Close)
	s.gateArgs, s.reach = []string{r.rvobserver, "serve"}, []string{"--endpoints", strings.Join(s.etcd.Endpoints(), ",")}
	if r.route != "" {
		if s.plane, err = startPlane(ctx, r, s.etcd, rec); s.plane.cluster != nil {
			s.undo = append(s.undo, s.plane.cluster.Close)
		}
		if err != nil {
			return nil, err
		}
		s.reach = append(s.reach, "--kubeconfig", s.plane.kubeconfig())
		s.gateArgs = append(s.gateArgs, "--resource", strings.Join(resourceNames(), ","))
	}
	if r.fakeGate != nil {
		s.gateURL = r.fakeGate(s)
		return s, nil
	}
	return s, s.startOwnGate(ctx)
}

// startOwnGate starts the built gate on a port of its own.
func (s *servers) startOwnGate(ctx context.Context) error {
	listen, err := port.Reserve()
	if err != nil {
		return err
	}
	s.undo = append(s.undo, listen.Release)
	s.gateURL, s.gateArgs = "http://"+listen.Addr, slices.Concat(s.gateArgs, s.reach, []string{"--listen", listen.Addr})
	return s.startGate(ctx)
}

func (s *servers) startGate(ctx context.Context) (err error) {
	if s.gate, err = child.Start(filepath.Join(s.dir, "rvobserver.log"), s.gateArgs[0], s.gateArgs[1:]...); err != nil {
		return err
	}
	// The servers on trial fill a small machine, and the deadline is promised only to a gate that gets a core.
	s.gate.Favour()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	return until(ctx, "the gate is not ready", func(ctx context.Context) error {
		status, _, err := get(ctx, &client, s.gateURL+"/readyz")
		if err == nil && status != http.StatusOK {
			err = errors.New(http.StatusText(status))
		}
		return err
	})
}

func (s *servers) close() {
	if s.gate != nil {
		s.gate.Kill()
	}
	if s.etcd != nil {
		for _, m := range s.etcd.Members() {
			_ = os.Rename(m.LogFile, filepath.Join(s.dir, m.Name+".log"))
		}
	}
	for _, r := range s.plane.replicas() {
		if r != nil {
			_ = os.WriteFile(filepath.Join(s.dir, r.Hostname+".log"), []byte(r.LogTail()), 0o600)
		}
	}
	for i := len(s.undo) - 1; i >= 0; i-- {
		s.undo[i]()
	}
}

func get(ctx context.Context, client *http.Client, url string) (status int, body []byte, err error) {
	return send(ctx, client, url, nil)
}

// send is a POST, or without a payload a GET.
func send(ctx context.Context, client *http.Client, url string, payload []byte) (status int, body []byte, err error) {
	method := http.MethodGet
	if payload != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(payload))
	if err != nil {
		return 0, nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	return response.StatusCode, body, err
}

// until repeats check until it passes or ctx ends.
func until(ctx context.Context, otherwise string, check func(context.Context) error) error {
	for {
		once, cancel := context.WithTimeout(ctx, 5*time.Second)
		err := check(once)
		cancel()
		if err == nil {
			return nil
		}
		if link.Sleep(ctx, 20*time.Millisecond) != nil {
			return fmt.Errorf("%s: %w", otherwise, err)
		}
	}
}
