// Package apiserver is the tier of kube-apiserver replicas.
//
// A replica serves lists and watches from one cache per resource, which can be stale while
// the replica looks healthy. The tier asks each replica's cache, and never takes an answer that
// the replica fetched from etcd for one that it holds.
package apiserver

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/time/rate"
	"k8s.io/client-go/rest"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/catalog"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/watches"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
)

// Config says how to reach the replicas of one cluster.
type Config struct {
	// REST holds the credentials, and the server through which replicas are discovered.
	// Files that it names are read again for each connection.
	REST *rest.Config
	// Replicas are URLs or host:port. With none, they are those of the EndpointSlice default/kubernetes.
	// Either may be a balancer, and then stands for every replica behind it.
	Replicas []string
	// MinReplicas is the tier's entry in observer.Config.MinMembers.
	// That many are looked for behind a load balancer, whatever the Leases say.
	MinReplicas int
	// Resources are watched from the start, and stand in when a question names none. A category, such as "all", stands
	// for its resources. "*" is every resource that we may list and that all replicas serve, however many that is; a
	// question may say "*" only if it is here too, or with Direct.
	Resources []string
	// Overrides are the entries of kube-apiserver's --etcd-servers-overrides. The
	// versions of those resources are of another store, so a question must name them.
	Overrides []string
	// StoragePrefix is kube-apiserver's --etcd-prefix, for the keys that a comparison names. Empty means /registry.
	StoragePrefix string
	// EtcdServers are the --etcd-servers of some replicas, for where neither they nor their mirror pods tell.
	EtcdServers []tier.EtcdServers
	// Direct keeps no standing watches, which suits a program that asks once.
	Direct   bool
	Listener tier.Listener
	// History, if set, bounds the memory for recent writes together with that of other tiers.
	History *feed.HistoryBudget
}

// New checks the settings and contacts nobody. Questions wait for Run.
func New(cfg Config) (*Tier, error) {
	switch {
	case cfg.REST == nil:
		return nil, errors.New("apiserver: no client configuration: give a kubeconfig")
	case cfg.REST.Transport != nil:
		return nil, errors.New("apiserver: a custom Transport hides which replica answers: use Dial or WrapTransport")
	case len(cfg.Resources) > watches.Max:
		return nil, cause.BadSetting("resource", fmt.Errorf("%d given, but at most %d can be watched", len(cfg.Resources), watches.Max))
	}
	cfg.REST = rest.CopyConfig(cfg.REST)
	cfg.REST.UserAgent = cmp.Or(cfg.REST.UserAgent, "rvobserver")
	if err := wire.CheckCredentials(cfg.REST); err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	names, err := cfg.catalog()
	if err != nil {
		return nil, err
	}
	named, seed, err := cfg.addresses()
	if err != nil {
		return nil, err
	}
	t := &Tier{storagePrefix: cfg.StoragePrefix, etcdServers: cfg.EtcdServers}
	t.deletions, t.sweeps = async.NewPacer(replicas.PollEvery), rate.NewLimiter(rate.Every(canaryAbandoned), 1)
	t.replicas = replicas.New(replicas.Config{
		REST: cfg.REST, Named: named, Seed: seed, Minimum: cfg.MinReplicas, Direct: cfg.Direct, Group: &t.group,
	})
	t.routes.byURL, t.open.byKey = map[string]*route{}, map[cacheKey]*openCache{}
	t.catalog = catalog.New(names, t.replicas, &t.group)
	if !cfg.Direct {
		t.pool = watches.New(watches.Config{
			Replicas: t.replicas, Catalog: t.catalog, Group: &t.group,
			OtherStores: names.OtherStores, Unlimited: names.Limit == 0, Listener: cfg.Listener, History: cfg.History,
		})
	}
	return t, nil
}

func (cfg Config) catalog() (names catalog.Config, _ error) {
	if !cfg.Direct && !slices.ContainsFunc(cfg.Resources, catalog.IsEvery) {
		names.Limit = watches.Max
	}
	for _, spelling := range cfg.Resources {
		if spelling = strings.TrimSpace(spelling); spelling == "" {
			return names, cause.BadSetting("resource", errors.New("is empty: want a resource such as configmaps"))
		}
		names.Resources = append(names.Resources, spelling)
	}
	for _, entry := range cfg.Overrides {
		store, _, err := resource.ParseOverride(entry)
		if err != nil {
			return names, err
		}
		if store != "" {
			names.OtherStores = append(names.OtherStores, store)
		}
	}
	return names, nil
}

// addresses returns the replicas that were named or, if none was, the kubeconfig's server.
func (cfg Config) addresses() (named []*url.URL, seed *url.URL, _ error) {
	for _, text := range cfg.Replicas {
		u, err := parseReplica(text)
		if err != nil {
			return nil, nil, cause.BadSetting("apiservers", err)
		}
		named = append(named, u)
	}
	if len(named) > 0 {
		return named, nil, nil
	}
	u, _, err := rest.DefaultServerUrlFor(cfg.REST)
	if err != nil || cfg.REST.Host == "" {
		return nil, nil, cause.NoServer
	}
	return nil, withPort(u), nil
}

func parseReplica(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	const want = "want https://host:port or host:port"
	if strings.Contains(text, "@") {
		return nil, errors.New("credentials belong in the kubeconfig: " + want)
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "https" || u.Hostname() == "" || u.RawQuery != "" {
		return nil, fmt.Errorf("%.80q is not a replica's address: %s", text, want)
	}
	return withPort(u), nil
}

// withPort keeps only what says where a server is, with the port spelled out.
func withPort(u *url.URL) *url.URL {
	port := "443"
	if u.Scheme == "http" {
		port = "80"
	}
	host := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
	return &url.URL{Scheme: u.Scheme, Host: host, Path: strings.TrimRight(u.Path, "/")}
}
