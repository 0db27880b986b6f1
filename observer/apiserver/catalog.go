package apiserver

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/rvobserver/rvobserver/internal/resource"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/feed"
)

const (
	// lookRest spaces out a host's looks at discovery, however many unknown names are asked for.
	lookRest    = 500 * time.Millisecond
	lookTimeout = 10 * time.Second
	// A look this much older than the newest no longer counts: its host is dead.
	lookOutdated = 10 * time.Second
)

var errNotReady = &feed.Break{Reason: feed.ReasonDisconnected, State: observer.StateBehind, Message: "is not ready, so it may not list every resource"}

// look is what one host's discovery showed. It may have entries, though incomplete, beside an error.
type look struct {
	began   time.Time
	entries resource.Catalog
	err     error
}

// catalog is what the hosts serve, taken together: a stale one lacks the newest resources.
type catalog struct {
	mu sync.Mutex
	catalogView
	// wanted is when a fresh look was last asked for.
	wanted time.Time
}

// catalogView is replaced and never changed.
type catalogView struct {
	entries resource.Catalog
	looks   map[*host]look
	news    chan struct{}
}

func (c *catalog) view() catalogView {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.catalogView
}

// refreshCatalog asks every host for a fresh look, unless that was done within the given time.
func (t *Tier) refreshCatalog(unlessWithin time.Duration) {
	c := &t.catalog
	c.mu.Lock()
	due := time.Since(c.wanted) >= unlessWithin
	if due {
		c.wanted = time.Now()
	}
	c.mu.Unlock()
	if !due {
		return
	}
	for _, h := range t.hosts() {
		select {
		case h.lookAgain <- struct{}{}:
		default:
		}
	}
}

func (h *host) followCatalog(ctx context.Context) {
	defer h.close()
	for {
		select {
		case <-ctx.Done():
			return
		case <-h.lookAgain:
		}
		l := look{began: time.Now()}
		lookCtx, cancel := context.WithTimeout(ctx, lookTimeout)
		l.entries, l.err = use(lookCtx, h, discover)
		cancel()
		h.tier.catalog.record(h, l, h.tier.hosts())
		feed.Pause(ctx, lookRest)
	}
}

func (c *catalog) record(from *host, l look, hosts []*host) {
	c.mu.Lock()
	defer c.mu.Unlock()
	looks := map[*host]look{}
	maps.Copy(looks, c.looks)
	looks[from] = l
	maps.DeleteFunc(looks, func(h *host, _ look) bool { return !slices.Contains(hosts, h) })
	c.looks = looks
	defer renew(&c.news)
	if len(l.entries) == 0 {
		return
	}

	var merged resource.Catalog
	servedBy := map[observer.Resource]int{}
	for _, h := range hosts {
		if l.began.Sub(looks[h].began) > lookOutdated {
			continue
		}
		for _, e := range looks[h].entries {
			if servedBy[e.Resource]++; servedBy[e.Resource] == 1 {
				merged = append(merged, e)
			}
		}
	}
	// In mid-upgrade, the version to ask about is one that every replica serves.
	slices.SortStableFunc(merged, func(a, b resource.Entry) int { return servedBy[b.Resource] - servedBy[a.Resource] })
	c.entries = merged
}

func discover(ctx context.Context, c *conn) (resource.Catalog, error) {
	// This request names the cause of a refusal, which client-go's would not.
	if _, err := c.advertised(ctx); err != nil {
		return nil, err
	}
	readyCtx, cancel := context.WithTimeout(ctx, lookRest)
	unready := c.ready(readyCtx)
	cancel()

	client, err := discovery.NewDiscoveryClientForConfigAndClient(
		&rest.Config{Host: c.base.String(), QPS: -1, WarningHandler: rest.NoWarnings{}},
		&http.Client{Transport: c})
	if err != nil {
		return nil, err
	}
	// A group that fails, as a dead aggregated API does, leaves the others usable.
	groups, lists, err := client.ServerGroupsAndResourcesWithContext(ctx)
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return nil, errors.New("its discovery of resources failed")
	}
	if unready != nil && !refused(unready) {
		return entriesOf(groups, lists), errNotReady
	}
	return entriesOf(groups, lists), nil
}

func entriesOf(groups []*metav1.APIGroup, lists []*metav1.APIResourceList) (entries resource.Catalog) {
	served := map[string][]metav1.APIResource{}
	for _, list := range lists {
		served[list.GroupVersion] = list.APIResources
	}
	for _, group := range groups {
		for _, version := range group.Versions {
			for _, r := range served[version.GroupVersion] {
				if strings.Contains(r.Name, "/") {
					continue
				}
				entries = append(entries, resource.Entry{
					Resource: observer.Resource{
						Group: group.Name, Version: version.Version, Plural: r.Name,
						Namespaced: r.Namespaced, Custom: resource.IsCustom(group.Name),
					},
					Kind: r.Kind, Aliases: slices.DeleteFunc(append(r.ShortNames, r.SingularName), func(s string) bool { return s == "" }),
					Unwatchable: !slices.Contains(r.Verbs, "list") || !slices.Contains(r.Verbs, "watch"),
				})
			}
		}
	}
	return entries
}
