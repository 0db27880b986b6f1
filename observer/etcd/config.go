// Package etcd is the etcd tier of an observer: one connection to each member,
// found from any one endpoint, and the evidence that a member has a write.
package etcd

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
)

// Config says how to reach one etcd cluster.
type Config struct {
	// Endpoints are spelled as for etcdctl. The other members are discovered from
	// any of them, and a given endpoint is preferred to the one a member advertises.
	Endpoints []string
	// Fixed turns discovery off: only Endpoints are counted.
	Fixed bool
	// TLS is called at each dial, so that it can pick up rotated files.
	// When it is set, an endpoint without a scheme uses TLS.
	TLS                func() (*tls.Config, error)
	Username, Password string

	// WatchPrefix narrows the standing watch to the keys under it.
	WatchPrefix string
	// Direct keeps no standing watch, and gets the evidence anew for each question.
	// It suits a program that asks once.
	Direct bool

	// StoragePrefix is kube-apiserver's --etcd-prefix. Empty means /registry.
	StoragePrefix string
	// Overrides are the entries of kube-apiserver's --etcd-servers-overrides: group/resource#url;url.
	Overrides []string

	Listener tier.Listener
	// History, if set, bounds the memory for recent writes together with that of other tiers.
	History *feed.HistoryBudget
}

// TLSFiles are etcdctl's TLS flags. Its Load fits Config.TLS.
type TLSFiles struct {
	CA, Cert, Key      string
	InsecureSkipVerify bool
}

// Load reads the files as they are now.
func (f TLSFiles) Load() (*tls.Config, error) {
	cfg := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: f.InsecureSkipVerify}
	if f.CA != "" {
		pem, err := os.ReadFile(f.CA)
		if err != nil {
			return nil, cause.BadSetting("cacert", err)
		}
		cfg.RootCAs = x509.NewCertPool()
		if !cfg.RootCAs.AppendCertsFromPEM(pem) {
			return nil, cause.BadSetting("cacert", fmt.Errorf("%s holds no PEM certificate", f.CA))
		}
	}
	if (f.Cert == "") != (f.Key == "") {
		return nil, cause.CertAlone
	}
	if f.Cert != "" {
		pair, err := tls.LoadX509KeyPair(f.Cert, f.Key)
		if err != nil {
			return nil, cause.BadKeyPair(err)
		}
		// Sent even if the member asks for another CA, so that its refusal says so.
		cfg.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	return cfg, nil
}
