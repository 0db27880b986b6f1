//go:build !linux

package kubetest

import (
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
)

// Isolated skips the test: only Linux has network namespaces.
func Isolated(t *testing.T, _ func(*testing.T)) {
	t.Helper()
	tools.Long(t)
	tools.Skip(t, "network namespaces are missing: run the tests on Linux")
}
