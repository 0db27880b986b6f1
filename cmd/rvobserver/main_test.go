package main

import (
	"os/exec"
	"strings"
	"testing"
)

func TestLinksNoEtcdServer(t *testing.T) {
	output, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	if err != nil || !strings.Contains(string(output), "go.etcd.io/etcd/api/") {
		t.Fatalf("go list: %v\n%s", err, output)
	}
	for pkg := range strings.Lines(string(output)) {
		for _, banned := range []string{"go.etcd.io/etcd/server", "go.etcd.io/etcd/etcdutl", "go.etcd.io/bbolt", "go.etcd.io/raft", "/internal/sandbox"} {
			if strings.Contains(pkg, banned) {
				t.Errorf("rvobserver links %s", pkg)
			}
		}
	}
}
