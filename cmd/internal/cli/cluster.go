package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"go.uber.org/zap"
	"k8s.io/client-go/rest"

	"github.com/rvobserver/rvobserver/cmd/internal/config"
	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/internal/health"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/apiserver"
	"github.com/rvobserver/rvobserver/observer/etcd"
	"github.com/rvobserver/rvobserver/observer/feed"
)

// cluster is the observer, monitor and tiers of one cluster, wired but not yet running.
type cluster struct {
	observer *observer.Observer
	monitor  *health.Monitor
	tiers    []observer.Tier
	// namespace is the kubeconfig context's. It is empty without the apiserver tier.
	namespace string
	// everyResource says that the apiserver tier is on, and no resource is configured.
	everyResource bool
}

// clusterOptions is what differs between the commands that build a cluster.
type clusterOptions struct {
	direct bool
	// only is the tier that was asked for, if one was.
	only observer.TierName
	// objects says that the question is about a Kubernetes resource.
	objects bool
	// survey has the replicas asked once, about every resource if none is configured.
	survey  bool
	log     *zap.Logger
	history *feed.HistoryBudget
}

func healthSettings(s config.Settings) health.Settings {
	return health.Settings{Quorum: s.Quorum, MaxLag: s.MaxLag, CanaryInterval: s.CanaryInterval, ScrubInterval: s.ScrubInterval, Timeout: s.Timeout}
}

// newCluster reads files and reaches no server, so every error is one of the settings.
func (a *app) newCluster(s config.Settings, name string, opts clusterOptions) (*cluster, error) {
	cfg := s.Clusters[name]
	access, namespace, err := a.apiserverAccess(cfg, name, opts)
	if err != nil {
		return nil, err
	}
	every := access != nil && len(cfg.Resources) == 0
	if every && opts.survey {
		cfg.Resources = []string{resource.Every}
	}
	c := &cluster{namespace: namespace, everyResource: every}
	listener := func(e tier.FeedEvent) { c.monitor.Listen(e) } // The monitor needs the tiers, so it is made last.
	if len(cfg.Endpoints) > 0 && opts.only != observer.APIServer {
		t, err := newEtcd(cfg, opts, listener)
		if err != nil {
			return nil, err
		}
		c.tiers = append(c.tiers, t)
	}
	if access != nil {
		t, err := apiserver.New(apiserver.Config{
			REST: access, Replicas: cfg.APIServers, MinReplicas: cfg.MinMembers[observer.APIServer],
			Resources: cfg.Resources, Overrides: cfg.Overrides, StoragePrefix: cfg.EtcdPrefix, EtcdServers: cfg.EtcdServers,
			Direct: opts.direct || opts.survey, Listener: listener, History: opts.history,
		})
		if err != nil {
			return nil, err
		}
		c.tiers = append(c.tiers, t)
	}
	if err := c.checkTiers(cfg, opts.only); err != nil {
		return nil, err
	}
	if c.observer, err = observer.New(observer.Config{Tiers: c.tiers, MinMembers: cfg.MinMembers, Monitored: !opts.direct && !opts.survey}); err != nil {
		return nil, err
	}
	c.monitor = health.New(health.Config{
		Cluster: name, Settings: healthSettings(s), MinMembers: cfg.MinMembers, Resources: cfg.Resources,
		CanaryPrefix: cfg.CanaryPrefix, CanaryNamespace: cmp.Or(cfg.CanaryNamespace, namespace), Logger: opts.log,
	}, c.observer, c.tiers...)
	return c, nil
}

// apiserverAccess is nil when the apiserver tier is off.
func (a *app) apiserverAccess(cfg config.Cluster, name string, opts clusterOptions) (access *rest.Config, namespace string, err error) {
	// The current kubeconfig may be for any cluster, so for a named one only its resources imply it.
	implied := len(cfg.Resources) > 0 || name == config.DefaultCluster && (len(cfg.Endpoints) == 0 || opts.objects || opts.only == observer.APIServer)
	if !cfg.NamesAPIServers() && (!implied || opts.only == observer.Etcd) {
		return nil, "", nil
	}
	access, namespace, err = a.kubeconfig(cfg)
	switch {
	case !errors.Is(err, errNoKubeconfig):
		return access, namespace, err
	case len(cfg.APIServers) > 0:
		return &rest.Config{Host: cfg.APIServers[0]}, "default", nil
	}
	return nil, "", nil
}

// checkTiers refuses settings that refer to a tier which is off, so that none is ignored silently.
func (c *cluster) checkTiers(cfg config.Cluster, only observer.TierName) error {
	if len(c.tiers) == 0 && only == "" {
		return errors.New("no cluster to look at, since " + errNoKubeconfig.Error() + ": give --kubeconfig, --kubeadm, or --endpoints for etcd")
	}
	for _, t := range []struct {
		name   observer.TierName
		flag   string
		wanted bool
	}{
		{observer.Etcd, "--endpoints", false},
		{observer.APIServer, "--kubeconfig", len(cfg.Resources) > 0},
	} {
		switch {
		case c.has(t.name), only != "" && only != t.name:
		case only == t.name:
			return fmt.Errorf("tier: no %s tier is configured: give %s", t.name, t.flag)
		case t.wanted:
			return fmt.Errorf("resource: no %s tier is configured: give %s", t.name, t.flag)
		case cfg.MinMembers[t.name] > 0:
			return fmt.Errorf("min-members: counts the %s tier, which is not configured: give %s", t.name, t.flag)
		}
	}
	return nil
}

func newEtcd(cfg config.Cluster, opts clusterOptions, listener tier.Listener) (*etcd.Tier, error) {
	settings := etcd.Config{
		Endpoints: cfg.Endpoints, Fixed: !cfg.Discover, Username: cfg.User, Password: string(cfg.Password),
		WatchPrefix: cfg.WatchPrefix, StoragePrefix: cfg.EtcdPrefix, Overrides: cfg.Overrides,
		Direct: opts.direct, Listener: listener, History: opts.history,
	}
	if cfg.UsesTLS() {
		settings.TLS = etcd.TLSFiles{CA: cfg.CACert, Cert: cfg.Cert, Key: cfg.Key, InsecureSkipVerify: cfg.InsecureSkipTLSVerify}.Load
		if _, err := settings.TLS(); err != nil {
			return nil, err
		}
	}
	return etcd.New(settings)
}

func (c *cluster) has(name observer.TierName) bool {
	return slices.ContainsFunc(c.tiers, func(t observer.Tier) bool { return t.Name() == name })
}

// namespaced reports whether the claim's resource is, by what the apiserver tier has already learnt.
func (c *cluster) namespaced(ctx context.Context, claim observer.Claim) bool {
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	for _, t := range c.tiers {
		if replicas, ok := t.(*apiserver.Tier); ok {
			claim, _ = replicas.Resolve(ctx, claim)
		}
	}
	return claim.Resolved.Namespaced
}

// runTiers returns once ctx and every tier have ended.
func (c *cluster) runTiers(ctx context.Context) {
	var running sync.WaitGroup
	for _, t := range c.tiers {
		running.Go(func() { t.Run(ctx) })
	}
	running.Wait()
}
