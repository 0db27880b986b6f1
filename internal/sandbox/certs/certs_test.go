package certs_test

import (
	"crypto/x509"
	"errors"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox/certs"
)

func TestIssuedCertificatesVerifyOnlyAsRequested(t *testing.T) {
	dir := t.TempDir()
	ca, err := certs.NewCA(dir)
	other, otherErr := certs.NewCA(dir)
	if err := errors.Join(err, otherErr); err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]struct {
		issuer  *certs.CA
		request certs.Request
		host    string
		valid   bool
	}{
		"loopback by default": {ca, certs.Request{}, "127.0.0.1", true},
		"a named host":        {ca, certs.Request{Hosts: []string{"m0.example"}}, "m0.example", true},
		"another host":        {ca, certs.Request{Hosts: []string{"m0.example"}}, "127.0.0.1", false},
		"expired":             {ca, certs.Request{NotAfter: time.Now().Add(-time.Hour)}, "localhost", false},
		"another authority":   {other, certs.Request{}, "localhost", false},
	} {
		pair, err := test.issuer.Issue(test.request)
		if err != nil {
			t.Fatal(err)
		}
		_, err = pair.TLS.Leaf.Verify(x509.VerifyOptions{Roots: ca.Pool(), DNSName: test.host})
		if (err == nil) != test.valid {
			t.Errorf("%s: verification gave %v, want valid to be %t", name, err, test.valid)
		}
	}
}
