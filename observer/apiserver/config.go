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
	"strings"

	"k8s.io/client-go/rest"

	"github.com/rvobserver/rvobserver/internal/resource"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/feed"
)

// Config says how to reach the replicas of one cluster.
type Config struct {
	// REST holds the credentials, and the server through which replicas are discovered.
	// Files that it names are read again for each connection.
	REST *rest.Config
	// Replicas are URLs or host:port. With none, they are those of the EndpointSlice default/kubernetes.
	Replicas []string
	// Resources are watched from the start, and stand in when a question names none.
	Resources []string
	// Overrides are the entries of kube-apiserver's --etcd-servers-overrides. The
	// versions of those resources are of another store, so a question must name them.
	Overrides []string
	// Direct keeps no standing watches, which suits a program that asks once.
	Direct   bool
	Listener feed.Listener
}

// New checks the settings and contacts nobody. Questions wait for Run.
func New(cfg Config) (*Tier, error) {
	switch {
	case cfg.REST == nil:
		return nil, errors.New("apiserver: no client configuration: give a kubeconfig")
	case cfg.REST.Transport != nil:
		return nil, errors.New("apiserver: a custom Transport hides which replica answers: use Dial or WrapTransport")
	case len(cfg.Resources) > maxWatches:
		return nil, fmt.Errorf("--resource: %d given, but at most %d can be watched", len(cfg.Resources), maxWatches)
	}
	cfg.REST = rest.CopyConfig(cfg.REST)
	cfg.REST.UserAgent = cmp.Or(cfg.REST.UserAgent, "rvobserver")
	if _, _, err := clientSettings(cfg.REST); err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	t := &Tier{
		cfg: cfg, changed: make(chan struct{}), room: make(chan struct{}),
		watches: map[scope]*watch{}, queue: map[scope]ticket{}, confined: map[observer.Resource]bool{},
	}
	t.catalog.news = make(chan struct{})
	for _, spelling := range cfg.Resources {
		if spelling = strings.TrimSpace(spelling); spelling == "" {
			return nil, errors.New("--resource: is empty: want a resource such as configmaps")
		}
		t.standing = append(t.standing, &standing{spelling: spelling})
	}
	for _, entry := range cfg.Overrides {
		store, _, err := resource.ParseOverride(entry)
		if err != nil {
			return nil, err
		}
		t.otherStores = append(t.otherStores, store)
	}
	for _, text := range cfg.Replicas {
		u, err := parseReplica(text)
		if err != nil {
			return nil, err
		}
		t.addReplica(address{url: u})
	}
	if len(cfg.Replicas) == 0 {
		u, _, err := rest.DefaultServerUrlFor(cfg.REST)
		if err != nil || cfg.REST.Host == "" {
			return nil, errors.New("kubeconfig: it names no server: want one such as https://host:6443, or give --apiservers")
		}
		t.seed = t.newHost(address{url: withPort(u)})
		t.crew.start(t.seed.followCatalog)
	}
	return t, nil
}

func parseReplica(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	const want = "want https://host:port or host:port"
	if strings.Contains(text, "@") {
		return nil, errors.New("--apiservers: credentials belong in the kubeconfig: " + want)
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "https" || u.Hostname() == "" || u.RawQuery != "" {
		return nil, fmt.Errorf("--apiservers: %.80q is not a replica's address: %s", text, want)
	}
	return withPort(u), nil
}

// withPort keeps only what says where a server is, with the port spelled out.
func withPort(u *url.URL) *url.URL {
	port := "443"
	if u.Scheme == "http" {
		port = "80"
	}
	return &url.URL{Scheme: u.Scheme, Host: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port)), Path: strings.TrimRight(u.Path, "/")}
}
