// Package kube runs real kube-apiserver replicas on this machine, over an etcd that the caller started.
// Each replica can be slowed, cut off from etcd or made stale by itself. Tests use package kubetest.
package kube

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rvobserver/rvobserver/internal/sandbox/certs"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
)

const (
	loopback = "127.0.0.1"
	// startsApart lets the replicas be told apart by their starts, which they give to 10 ms.
	startsApart = 100 * time.Millisecond
)

// A User has a bearer token that every replica of a cluster accepts.
type User string

// Admin may do anything. The others have only the rights of any authenticated user, until granted more.
const (
	Admin User = "admin"
	Alice User = "alice"
	Bob   User = "bob"
	Carol User = "carol"
	Dave  User = "dave"
)

// Options describe a cluster. Only Etcd is required.
type Options struct {
	// Etcd holds client endpoints. As in a kubeadm control plane, each replica uses one member:
	// replica i uses endpoint i, wrapping around.
	Etcd []string
	// EtcdTLS is needed for https endpoints.
	EtcdTLS *tls.Config
	// Replicas is their number. The default is one.
	Replicas int
	// Programs are kube-apiservers, handed to the replicas in turn. The default is the one that tools.Find finds.
	Programs []string
	// Flags follow the sandbox's own flags, such as "--etcd-prefix=/other" or "--watch-cache=false".
	Flags []string
	// ReplicaFlags follow Flags, for the replica with that index alone.
	ReplicaFlags map[int][]string
	// Hostnames gives each replica a hostname, and so an identity Lease, of its own. It needs unshare, hostname and user namespaces.
	Hostnames bool
	// PeerProxy has a replica forward to another the resources that it does not serve itself. It implies Hostnames.
	PeerProxy bool
	// Hosts gives each replica a local IP address in place of 127.0.0.1. The replicas then share a port
	// and list themselves in the EndpointSlice default/kubernetes. See kubetest.StartDiscoverable.
	// Hosts beyond the number of replicas are for Add.
	Hosts []string
}

// A Cluster is a set of replicas with one CA and one set of users.
type Cluster struct {
	Replicas []*Replica
	// CA signed the serving certificate, and the replicas accept client certificates that it issues.
	CA *certs.CA

	options Options
	dir     string
	caPEM   []byte
	serving certs.Pair
	tokens  map[User]string
	flags   []string
	undo    []func() // run by Close, last first
}

// Start runs the replicas side by side and waits until all are ready. The context bounds only that wait.
// Without a kube-apiserver, the error wraps tools.ErrMissing.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	options.Replicas = max(options.Replicas, 1)
	if len(options.Etcd) == 0 {
		return nil, errors.New("kube: Options.Etcd needs an endpoint")
	}
	if n := len(options.Hosts); n != 0 && n < options.Replicas {
		return nil, fmt.Errorf("kube: %d hosts for %d replicas", n, options.Replicas)
	}
	c := &Cluster{}
	if err := c.start(ctx, options); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, options Options) (err error) {
	if len(options.Programs) == 0 {
		program, err := tools.Find("kube-apiserver")
		if err != nil {
			return err
		}
		options.Programs = []string{program}
	}
	c.options = options
	if c.dir, err = os.MkdirTemp("", "sandbox-kube-"); err != nil {
		return err
	}
	c.undo = append(c.undo, func() { _ = os.RemoveAll(c.dir) })
	if err := c.writeCredentials(options.Hosts); err != nil {
		return err
	}
	for range options.Replicas {
		if err := c.addReplica(options); err != nil {
			return err
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, r := range c.Replicas {
		group.Go(func() error {
			err := r.Start(ctx)
			// On an empty etcd, replicas of 1.33 race to set up the Service IPs, in several places, and the loser exits.
			if errors.Is(err, errExited) {
				return r.Start(ctx)
			}
			return err
		})
		time.Sleep(startsApart)
	}
	return group.Wait()
}

// Add makes one more replica like the others, on the next host, and does not start it.
func (c *Cluster) Add() (*Replica, error) {
	if n := len(c.options.Hosts); n != 0 && n == len(c.Replicas) {
		return nil, fmt.Errorf("kube: all %d hosts are taken", n)
	}
	if err := c.addReplica(c.options); err != nil {
		return nil, err
	}
	return c.Replicas[len(c.Replicas)-1], nil
}

// writeCredentials makes the files that all replicas share, and the flags that name them.
func (c *Cluster) writeCredentials(hosts []string) (err error) {
	if c.CA, err = certs.NewCA(c.dir); err != nil {
		return err
	}
	if c.caPEM, err = os.ReadFile(c.CA.File); err != nil {
		return err
	}
	names := append([]string{loopback, "localhost", "kubernetes.default.svc"}, hosts...)
	serving, servingErr := c.CA.Issue(certs.Request{Name: "kube-apiserver", Hosts: names})
	c.serving = serving
	signing, signingErr := c.CA.Issue(certs.Request{Name: "service accounts"})

	c.tokens = map[User]string{}
	var table strings.Builder
	for user, group := range map[User]string{Admin: "system:masters", Alice: "users", Bob: "users", Carol: "users", Dave: "users"} {
		c.tokens[user] = rand.Text()
		fmt.Fprintf(&table, "%s,%s,%s,%s\n", c.tokens[user], user, user, group)
	}
	tokenFile := filepath.Join(c.dir, "tokens.csv")

	c.flags = []string{
		"--tls-cert-file=" + serving.CertFile,
		"--tls-private-key-file=" + serving.KeyFile,
		"--client-ca-file=" + c.CA.File,
		"--token-auth-file=" + tokenFile,
		"--service-account-key-file=" + signing.KeyFile,
		"--service-account-signing-key-file=" + signing.KeyFile,
	}
	return errors.Join(servingErr, signingErr, os.WriteFile(tokenFile, []byte(table.String()), 0o600))
}

// Token returns a user's bearer token.
func (c *Cluster) Token(user User) string { return c.tokens[user] }

// URLs returns the URL of every replica, running or not.
func (c *Cluster) URLs() []string {
	var urls []string
	for _, r := range c.Replicas {
		urls = append(urls, r.URL)
	}
	return urls
}

// Close kills the replicas and removes their files. It leaves etcd alone.
func (c *Cluster) Close() {
	for i := len(c.undo) - 1; i >= 0; i-- {
		c.undo[i]()
	}
	c.undo = nil
}
