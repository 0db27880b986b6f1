package kube

import (
	"net"

	"github.com/rvobserver/rvobserver/internal/sandbox/certs"
)

// enablePeerProxy adds the flags of peer proxying.
func (r *Replica) enablePeerProxy() error {
	const user = "peer-proxy"
	ca := r.cluster.CA
	client, err := ca.Issue(certs.Request{Name: user})
	if err != nil {
		return err
	}
	host, number, _ := net.SplitHostPort(r.Addr)
	r.Flags = append(r.Flags,
		"--feature-gates=UnknownVersionInteroperabilityProxy=true",
		"--peer-ca-file="+ca.File,
		"--peer-advertise-ip="+host,
		"--peer-advertise-port="+number,
		"--proxy-client-cert-file="+client.CertFile,
		"--proxy-client-key-file="+client.KeyFile,
		"--requestheader-client-ca-file="+ca.File,
		"--requestheader-allowed-names="+user,
		"--requestheader-username-headers=X-Remote-User",
		"--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-",
	)
	return nil
}
