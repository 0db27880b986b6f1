// Package certs makes a throwaway certificate authority, and certificates signed by it, as PEM files.
package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// A CA signs certificates and keeps their files under one directory.
type CA struct {
	// File holds the authority's own certificate.
	File string

	dir  string
	self Pair
}

// A Pair is a certificate and its key.
type Pair struct {
	CertFile, KeyFile string
	// TLS is the same pair, loaded.
	TLS tls.Certificate
}

// A Request describes a certificate. Every certificate suits both a server and a client.
type Request struct {
	// Name is the common name, which etcd and Kubernetes take as the user.
	Name string
	// Groups are the organizations, which Kubernetes takes as the user's groups.
	Groups []string
	// Hosts are DNS names and IP addresses. The default is localhost, 127.0.0.1 and ::1.
	Hosts []string
	// NotAfter is the expiry, which may be in the past. The default is 30 days from now.
	NotAfter time.Time
}

// NewCA makes an authority under dir, which must exist. Several can share a directory.
func NewCA(dir string) (*CA, error) {
	ca := &CA{dir: dir}
	template := Request{Name: "sandbox CA"}.template()
	template.IsCA, template.BasicConstraintsValid = true, true
	template.KeyUsage |= x509.KeyUsageCertSign
	var err error
	if ca.self, err = ca.sign(template); err != nil {
		return nil, err
	}
	ca.File = ca.self.CertFile
	return ca, nil
}

// Issue makes a new key and certificate, in new files.
func (ca *CA) Issue(r Request) (Pair, error) {
	template := r.template()
	template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	if len(r.Hosts) == 0 {
		r.Hosts = []string{"localhost", "127.0.0.1", "::1"}
	}
	for _, host := range r.Hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return ca.sign(template)
}

// Pool trusts this authority alone.
func (ca *CA) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(ca.self.TLS.Leaf)
	return pool
}

// ClientConfig trusts this authority and presents the given certificates, if any.
func (ca *CA) ClientConfig(pairs ...Pair) *tls.Config {
	config := &tls.Config{RootCAs: ca.Pool(), MinVersion: tls.VersionTLS12}
	for _, pair := range pairs {
		config.Certificates = append(config.Certificates, pair.TLS)
	}
	return config
}

func (r Request) template() *x509.Certificate {
	if r.NotAfter.IsZero() {
		r.NotAfter = time.Now().AddDate(0, 0, 30)
	}
	return &x509.Certificate{
		Subject:   pkix.Name{CommonName: r.Name, Organization: r.Groups},
		NotBefore: time.Now().AddDate(-1, 0, 0),
		NotAfter:  r.NotAfter,
		KeyUsage:  x509.KeyUsageDigitalSignature,
	}
}

func (ca *CA) sign(template *x509.Certificate) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	parent, signer := ca.self.TLS.Leaf, ca.self.TLS.PrivateKey
	if template.IsCA {
		parent, signer = template, key
	}
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	keyDER, keyErr := x509.MarshalECPrivateKey(key)
	dir, dirErr := os.MkdirTemp(ca.dir, "cert")
	if err := errors.Join(certErr, keyErr, dirErr); err != nil {
		return Pair{}, err
	}
	pair := Pair{CertFile: filepath.Join(dir, "tls.crt"), KeyFile: filepath.Join(dir, "tls.key")}
	if err := errors.Join(writePEM(pair.CertFile, "CERTIFICATE", certDER), writePEM(pair.KeyFile, "EC PRIVATE KEY", keyDER)); err != nil {
		return Pair{}, err
	}
	pair.TLS, err = tls.LoadX509KeyPair(pair.CertFile, pair.KeyFile)
	return pair, err
}

func writePEM(path, kind string, der []byte) error {
	return os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600)
}
