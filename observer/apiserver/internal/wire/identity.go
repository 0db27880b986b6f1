package wire

import (
	"context"
	"net/url"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"

	"github.com/rvobserver/rvobserver/internal/core/cause"
)

// ErrPerRequest ends a connection on which two processes have answered.
var ErrPerRequest error = Denied(cause.RequestBalancer)

// Process is what a kube-apiserver says of itself. Two that say the same cannot be told apart.
type Process struct {
	// Advertised is the address that it gives as its own. Those behind a balancer often all give the balancer's.
	Advertised string
	// Started is in Unix milliseconds, and zero if we may not know it.
	Started int64
}

// Name is the same on every connection to the process.
func (p Process) Name() string {
	if p.Started == 0 {
		return p.Advertised
	}
	return p.Advertised + "@" + time.UnixMilli(p.Started).UTC().Format("2006-01-02T15:04:05.00Z")
}

// Differs reports whether the two are known to be different processes.
func (p Process) Differs(other Process) bool {
	return p.Advertised != other.Advertised || p.Started != other.Started && p.Started != 0 && other.Started != 0
}

// Identify fills in Process and Cluster. Call it once, before the connection is shared.
func (c *Conn) Identify(ctx context.Context) error {
	var startErr, clusterErr error
	var running sync.WaitGroup
	askOptional := func() {
		if c.Process.Started == 0 {
			running.Go(func() { c.Process.Started, startErr = c.started(ctx) })
		}
		if c.Cluster == "" {
			running.Go(func() { c.Cluster, clusterErr = c.clusterUID(ctx) })
		}
	}
	askOptional()
	running.Go(func() { c.CheckLease(ctx) })
	advertised, err := c.Advertised(ctx)
	running.Wait()
	if IsBroken(err) && (refused(startErr) || refused(clusterErr)) {
		err = c.whyHungUp(ctx, err)
	}
	if err != nil {
		return err
	}
	c.Process.Advertised = advertised
	if startErr == nil && clusterErr == nil {
		return nil
	}
	// GET /api has passed, so the replica's access rules are loaded and a second refusal is meant.
	askOptional()
	running.Wait()
	for _, err := range [...]error{startErr, clusterErr} {
		if err != nil && !refused(err) {
			return err
		}
	}
	return nil
}

// CheckLease sets Leaseless if the process is shutting down, and is of a release that deletes its Lease then.
// It serves on meanwhile. A failure leaves things as they are, since the heartbeat reports it.
func (c *Conn) CheckLease(ctx context.Context) {
	// Anybody may read this, unlike /readyz/shutdown. The checks of etcd would only make it wait.
	r := request{path: readyPath, query: url.Values{"exclude": {"etcd", "etcd-readiness"}}, quotes: true}
	if !strings.Contains(StatusOf(c.askHere(ctx, r)).message, "[-]shutdown") {
		return
	}
	info, _ := fetch[version.Info](ctx, c, request{path: "/version", optional: true}) // An unknown release may be a new one.
	release, err := utilversion.ParseGeneric(info.GitVersion)
	c.Leaseless.Store(err != nil || release.AtLeast(utilversion.MajorMinor(1, 35)))
}

// whyHungUp asks on a connection of its own. A replica hangs up after a 401, perhaps on a request that it has not read.
func (c *Conn) whyHungUp(ctx context.Context, broken error) error {
	aside, err := c.another(ctx)
	if err != nil {
		return err
	}
	defer aside.Close()
	if _, err = aside.Advertised(ctx); err != nil {
		return err
	}
	return broken
}

// Confirm asks once more who is there, and ends the connection if it is another process.
func (c *Conn) Confirm(ctx context.Context) (err error) {
	now := Process{Advertised: c.Process.Advertised}
	if c.Process.Started != 0 {
		now.Started, err = c.started(ctx)
	}
	if now.Started == 0 && (err == nil || refused(err)) {
		now.Advertised, err = c.Advertised(ctx)
	}
	if err == nil && now.Differs(c.Process) {
		c.Fail(ErrPerRequest)
		err = ErrPerRequest
	}
	return err
}

// RenewIfGranted ends a connection that was refused the start of its process, if a new one would not be.
func (c *Conn) RenewIfGranted(ctx context.Context) {
	if c.Process.Started == 0 {
		if started, _ := c.started(ctx); started != 0 { // Any failure leaves things as they are.
			c.Close()
		}
	}
}

// Advertised returns the address that a replica gives as its own.
func (c *Conn) Advertised(ctx context.Context) (string, error) {
	r := request{path: "/api", need: cause.New("get on /api (the role system:discovery)")}
	versions, err := fetch[metav1.APIVersions](ctx, c, r)
	if err != nil {
		return "", err
	}
	if len(versions.ServerAddressByClientCIDRs) == 0 {
		return "", cause.NotAPIServer
	}
	return versions.ServerAddressByClientCIDRs[0].ServerAddress, nil
}

// clusterUID returns the uid of the namespace kube-system, which tells clusters apart.
func (c *Conn) clusterUID(ctx context.Context) (string, error) {
	system, err := fetch[object](ctx, c, request{
		path: "/api/v1/namespaces/kube-system", query: url.Values{"resourceVersion": {"0"}},
		as: "PartialObjectMetadata", need: cause.New("get on the namespace kube-system"), optional: true,
	})
	return system.Metadata.UID, err
}
