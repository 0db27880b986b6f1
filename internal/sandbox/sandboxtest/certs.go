package sandboxtest

import (
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox/certs"
)

// NewCA makes a certificate authority whose files go with the test.
func NewCA(tb testing.TB) *certs.CA {
	tb.Helper()
	ca, err := certs.NewCA(tb.TempDir())
	Must(tb, err)
	return ca
}

// Issue makes a new key and certificate.
func Issue(tb testing.TB, ca *certs.CA, request certs.Request) certs.Pair {
	tb.Helper()
	pair, err := ca.Issue(request)
	Must(tb, err)
	return pair
}
