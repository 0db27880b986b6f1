package kube

import (
	"errors"
	"fmt"
	"net"

	"github.com/rvobserver/rvobserver/internal/sandbox/certs"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
)

// enablePeerProxy adds the flags of peer proxying, and gives the replica a hostname of its own:
// peers find each other by identity Leases, which are named after the hostname.
func (r *Replica) enablePeerProxy(index int) error {
	const user = "peer-proxy"
	ca := r.cluster.CA
	client, issueErr := ca.Issue(certs.Request{Name: user})
	unshare, unshareErr := tools.Find("unshare")
	hostname, hostnameErr := tools.Find("hostname")
	if err := errors.Join(issueErr, unshareErr, hostnameErr); err != nil {
		return err
	}
	script := fmt.Sprintf(`"$0" replica-%d && exec "$@"`, index)
	r.command = append([]string{unshare, "--map-root-user", "--uts", "/bin/sh", "-c", script, hostname}, r.command...)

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
