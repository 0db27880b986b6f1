// Package integration runs the built binary against real etcd members and kube-apiserver replicas.
// Most questions are put twice: to `rvobserver check`, and to a running `rvobserver serve`.
package integration

import (
	"os"
	"testing"

	"github.com/rvobserver/rvobserver/test/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
