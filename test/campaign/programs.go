package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/rvobserver/rvobserver/internal/sandbox/netns"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/test/harness"
)

// isolatedVariable says that the campaign has its network namespace.
const isolatedVariable = "CAMPAIGN_ISOLATED"

// programs are the paths of what a round runs.
type programs struct {
	rvobserver string
	etcd       []string
}

// build makes the gate and the etcd of this module, unless the environment names others.
func build(ctx context.Context, dir string) (programs, error) {
	p := programs{rvobserver: os.Getenv(harness.BinaryVariable), etcd: sandboxtest.Binaries()}
	var packages []string
	if p.rvobserver == "" {
		packages, p.rvobserver = append(packages, "github.com/rvobserver/rvobserver/cmd/rvobserver"), filepath.Join(dir, "rvobserver")
	}
	if len(p.etcd) == 0 {
		packages, p.etcd = append(packages, "go.etcd.io/etcd/server/v3"), []string{filepath.Join(dir, "server")}
	}
	for _, name := range packages {
		if output, err := exec.CommandContext(ctx, "go", "build", "-o", dir, name).CombinedOutput(); err != nil {
			return p, fmt.Errorf("go build: %w\n%s", err, output)
		}
	}
	return p, nil
}

// variables hand the programs to a process in a network namespace, where no module could be fetched to build them.
func (p programs) variables() map[string]string {
	return map[string]string{harness.BinaryVariable: p.rvobserver, sandboxtest.EtcdVariable: strings.Join(p.etcd, ",")}
}

// rerunIsolated runs the campaign again in a network namespace of its own, where replicas can list themselves.
func (p programs) rerunIsolated() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(context.Background(), self, os.Args[1:]...) // An interrupt reaches it too, and it then reports.
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = os.Stdout, os.Stderr, netns.Attr()
	cmd.Env = append(os.Environ(), isolatedVariable+"=1", "NO_PROXY=*")
	for name, value := range p.variables() {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	return cmd.Run()
}
