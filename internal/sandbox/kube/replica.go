package kube

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/rvobserver/rvobserver/internal/sandbox/child"
	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/internal/sandbox/port"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
)

// A Replica is one kube-apiserver. Its connection to etcd outlasts the member's restarts, so a replica
// left running while etcd is restored on the same address keeps a cache of writes that are lost.
type Replica struct {
	// Addr is the host:port, and URL the same with https. Restarts change neither.
	Addr, URL string
	// Hostname is empty unless it has one of its own.
	Hostname string
	// Etcd carries all of this replica's traffic to etcd. Hold it or delay it.
	Etcd *link.Link
	// Client and Dynamic reach this replica alone, as Admin.
	Client  *kubernetes.Clientset
	Dynamic *dynamic.DynamicClient
	// Flags is the command line of the next Start.
	Flags []string

	cluster *Cluster
	command []string // what comes before Flags
	dir     string
	relay   *relay
	http    *http.Client
	process *child.Process // nil while stopped
}

// PID is the id of the running replica's process.
func (r *Replica) PID() int { return r.process.PID() }

// HoldWatches holds back what etcd's watches tell this replica, and nothing else. Its caches go stale,
// while its writes, its reads from etcd and its /readyz still work.
func (r *Replica) HoldWatches() { r.relay.watches.Shut() }

// ReleaseWatches ends HoldWatches and delivers what was held.
func (r *Replica) ReleaseWatches() { r.relay.watches.Open() }

func (c *Cluster) addReplica(options Options) (err error) {
	index := len(c.Replicas)
	r := &Replica{cluster: c}
	if r.dir, err = os.MkdirTemp(c.dir, "replica"); err != nil {
		return err
	}
	if r.relay, err = startRelay(options.Etcd[index%len(options.Etcd)], options.EtcdTLS); err != nil {
		return err
	}
	c.undo = append(c.undo, r.relay.close)
	if r.Etcd, err = link.New(r.relay.addr); err != nil {
		return err
	}
	c.undo = append(c.undo, r.Etcd.Close)
	reserved, err := port.Reserve()
	if err != nil {
		return err
	}
	c.undo = append(c.undo, reserved.Release, r.Kill)

	host, number, _ := net.SplitHostPort(reserved.Addr)
	reconciler := "none" // The EndpointSlice refuses loopback addresses.
	if len(options.Hosts) > 0 {
		host, reconciler = options.Hosts[index], "lease"
		if index > 0 {
			_, number, _ = net.SplitHostPort(c.Replicas[0].Addr)
		}
	}
	r.Addr = net.JoinHostPort(host, number)
	r.URL = "https://" + r.Addr
	r.Flags = slices.Concat(c.flags, []string{
		"--bind-address=" + host,
		"--advertise-address=" + host,
		"--secure-port=" + number,
		"--endpoint-reconciler-type=" + reconciler,
		"--etcd-servers=" + r.Etcd.URL(),
		"--etcd-compaction-interval=0", // Tests compact when they mean to.
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-cluster-ip-range=10.0.0.0/24",
		"--disable-admission-plugins=ServiceAccount", // No controller makes the default accounts.
		// Without these, an open watch delays Stop by a minute.
		"--shutdown-send-retry-after=true",
		"--shutdown-watch-termination-grace-period=1s",
	}, options.Flags, options.ReplicaFlags[index])
	r.command = []string{options.Programs[index%len(options.Programs)]}
	// Peers find each other by their identity Leases.
	if options.Hostnames || options.PeerProxy {
		if err := r.setHostname(fmt.Sprint("replica-", index)); err != nil {
			return err
		}
	}
	if options.PeerProxy {
		if err := r.enablePeerProxy(); err != nil {
			return err
		}
	}

	c.Replicas = append(c.Replicas, r)
	return r.connect()
}

func (r *Replica) setHostname(name string) error {
	r.Hostname = name
	unshare, unshareErr := tools.Find("unshare")
	hostname, hostnameErr := tools.Find("hostname")
	r.command = append([]string{unshare, "--map-root-user", "--uts", "/bin/sh", "-c", `"$0" ` + name + ` && exec "$@"`, hostname}, r.command...)
	return errors.Join(unshareErr, hostnameErr)
}

// connect makes the clients and every user's kubeconfig.
func (r *Replica) connect() (err error) {
	for user, token := range r.cluster.tokens {
		if err := r.WriteKubeconfig(r.Kubeconfig(user), token); err != nil {
			return err
		}
	}
	config := r.Config(Admin)
	if r.http, err = rest.HTTPClientFor(config); err != nil {
		return err
	}
	if r.Client, err = kubernetes.NewForConfigAndClient(config, r.http); err != nil {
		return err
	}
	r.Dynamic, err = dynamic.NewForConfigAndClient(config, r.http)
	return err
}
