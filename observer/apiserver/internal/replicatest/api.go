package replicatest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	token = "scripted"
	// latency keeps a client that asks in a loop from stopping synctest's clock.
	latency = time.Millisecond
	// cachePatience is how long a list waits for a stale cache.
	cachePatience = 3 * time.Second
	// bookmarkLead is how long before its end a watch sends a bookmark.
	bookmarkLead = 2 * time.Second
	renewEvery   = 10 * time.Second
)

// CustomResources are the plurals of example.com/v1, for tests that need many resources.
var CustomResources = func() (plurals []string) {
	for i := range 70 {
		plurals = append(plurals, fmt.Sprintf("widget%ds", i))
	}
	return plurals
}()

var resources = func() []metav1.APIResource {
	all := []metav1.APIResource{
		{Name: "configmaps", Kind: "ConfigMap", ShortNames: []string{"cm"}, Categories: []string{"settings"}},
		{Name: "secrets", Kind: "Secret", Categories: []string{"settings"}},
		{Name: "leases", Kind: "Lease", Group: "coordination.k8s.io"},
	}
	for i, plural := range CustomResources {
		all = append(all, metav1.APIResource{Name: plural, Kind: fmt.Sprint("Widget", i), Group: "example.com"})
	}
	for i := range all {
		all[i].Namespaced, all[i].Verbs = true, []string{"get", "list", "watch"}
	}
	return all
}()

// apiPath captures the group, namespace, resource and name.
var apiPath = regexp.MustCompile(`^/(?:api|apis/([^/]+))/v1(?:(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?)?$`)

// selector picks the objects of a resource. An empty namespace or name picks all.
type selector struct{ resource, namespace, name string }

func (s selector) matches(e event) bool {
	return e.resource == s.resource && (s.namespace == "" || e.namespace == s.namespace) && (s.name == "" || e.name == s.name)
}

func (r *Replica) serve(w http.ResponseWriter, req *http.Request) {
	pause, cancel := context.WithTimeout(req.Context(), latency)
	<-pause.Done()
	cancel()
	w.Header().Set("Content-Type", "application/json")
	if r.takeGoAway() {
		w.Header().Set("Connection", "close")
	}
	reply := r.answer(w, req)
	if status, failed := reply.(*metav1.Status); failed {
		w.WriteHeader(int(status.Code))
	}
	if reply != nil {
		_ = json.NewEncoder(w).Encode(reply) // The client may have gone.
	}
}

// answer returns nil if there is no more to send.
func (r *Replica) answer(w http.ResponseWriter, req *http.Request) any {
	c, ctx, query := r.cluster, req.Context(), req.URL.Query()
	c.mu.Lock()
	faults, forbids, caches, started := r.faults, c.forbids, r.caches, r.started
	c.mu.Unlock()

	path := apiPath.FindStringSubmatch(req.URL.Path)
	switch {
	case req.URL.Path == "/readyz" && faults.Draining:
		http.Error(w, "[-]shutdown failed", http.StatusInternalServerError)
		return nil
	case req.URL.Path == "/version":
		return map[string]string{"gitVersion": map[bool]string{true: "v1.35.0", false: "v1.34.0"}[faults.NoLease]}
	case req.URL.Path == "/readyz" && (faults.CutOff || faults.Unready):
		return failure(http.StatusInternalServerError)
	case req.URL.Path == "/readyz":
		return "ok"
	case req.Header.Get("Authorization") != "Bearer "+token:
		return failure(http.StatusUnauthorized)
	case req.URL.Path == "/api":
		return metav1.APIVersions{Versions: []string{"v1"}, ServerAddressByClientCIDRs: []metav1.ServerAddressByClientCIDR{{ServerAddress: cmp.Or(r.Hostname, r.Addr)}}}
	case req.URL.Path == "/metrics/slis" && forbids != nil && forbids("get", req.URL.Path, ""):
		return failure(http.StatusForbidden)
	case req.URL.Path == "/metrics/slis":
		fmt.Fprintf(w, "process_start_time_seconds %g\n", float64(started.UnixMilli())/1000)
		return nil
	case req.URL.Path == "/metrics":
		for _, name := range faults.ShowsCaches {
			plural, group, _ := strings.Cut(name, ".")
			fmt.Fprintf(w, "apiserver_watch_cache_resource_version{group=%q,resource=%q} 1\n", group, plural)
		}
		return nil
	case req.URL.Path == "/apis":
		pause, cancel := context.WithTimeout(ctx, faults.SlowDiscovery)
		defer cancel()
		<-pause.Done()
		return groups("coordination.k8s.io", "example.com")
	case path == nil:
		return failure(http.StatusNotFound)
	case path[3] == "":
		return resourcesOf(path[1], faults.Unserved)
	}

	s, verb := selector{resource: path[3], namespace: path[2], name: path[4]}, "get"
	switch {
	case req.Method == http.MethodPost:
		verb = "create"
	case req.Method == http.MethodDelete:
		verb = "delete"
	case s.name == "":
		s.name, verb = strings.TrimPrefix(query.Get("fieldSelector"), "metadata.name="), "list"
		if query.Has("watch") {
			verb = "watch"
		}
	}
	version, _ := versioner.Parse(query.Get("resourceVersion")) // None, like "0", is zero.
	switch cache := caches[s.resource]; {
	case s.resource == faults.Refuses, forbids != nil && forbids(verb, s.resource, s.namespace):
		return failure(http.StatusForbidden)
	case s.resource == "namespaces":
		return event{name: s.name, uid: fmt.Sprint("other-", faults.OtherCluster), version: 1}.object()
	case s.resource == "endpointslices":
		cached := query.Get("resourceVersion") == "0"
		return r.read(ctx, cached, func() any { return c.endpointSlice(verb, version) })
	case s.resource == "nodes":
		return r.read(ctx, true, c.controlPlane)
	case s.resource == "leases" && s.name == tier.LockLease:
		return r.fromEtcd(ctx, func() any { return c.etcd.get(s) })
	case s.resource == "leases" && s.namespace == "kube-system" && query.Get("resourceVersionMatch") == "Exact":
		return r.fromEtcd(ctx, func() any { return r.renewalAt(version) })
	case s.resource == "leases" && s.namespace == "kube-system":
		return r.read(ctx, query.Has("resourceVersion"), func() any { return r.identityLeases() })
	case s.resource == "apiservices":
		return r.read(ctx, true, c.apiServices)
	case cache == nil || s.resource == faults.Unserved:
		return failure(http.StatusNotFound)
	case verb == "create":
		var o metav1.PartialObjectMetadata
		if json.NewDecoder(req.Body).Decode(&o) != nil {
			return failure(http.StatusBadRequest)
		}
		s.name = c.Put(s.resource, s.namespace, o.Name).Name
		fallthrough
	case verb == "get":
		return r.fromEtcd(ctx, func() any { return c.etcd.get(s) })
	case verb == "delete":
		c.Delete(tier.Claim{Resource: s.resource, Namespace: s.namespace, Name: s.name})
		return struct{}{}
	case verb == "watch":
		lasts, _ := time.ParseDuration(query.Get("timeoutSeconds") + "s")
		return r.watch(ctx, w, cache, s, version, lasts)
	case query.Has("continue"):
		var skip int
		_, _ = fmt.Sscan(query.Get("continue"), &version, &skip) // It is from page.
		return r.fromEtcd(ctx, func() any {
			if version != 0 && faults.Compacts {
				status := failure(http.StatusGone)
				status.Continue = fmt.Sprint("0 ", skip)
				return status
			}
			return page(c.etcd.at(cmp.Or(version, c.etcd.version)).list(s), query, skip)
		})
	case query.Get("resourceVersionMatch") == "Exact":
		return r.fromEtcd(ctx, func() any {
			if version > c.etcd.version {
				return tooLarge()
			}
			return page(c.etcd.at(version).list(s), query, 0)
		})
	case faults.NoCache:
		return r.fromEtcd(ctx, func() any { return page(c.etcd.list(s), query, 0) })
	case faults.PagesCache && query.Get("resourceVersion") == "0":
		return page(r.fromCache(ctx, s, 0), query, 0)
	case query.Get("resourceVersion") == "0", query.Has("resourceVersion") && !query.Has("limit"):
		if list := r.fromCache(ctx, s, version); list != nil {
			return list
		}
		return tooLarge()
	default:
		return page(r.consistentList(ctx, s, faults.NoPull), query, 0)
	}
}

// page cuts a list down to the query's limit, after skipping so many objects.
func page(reply any, query url.Values, skip int) any {
	list, isList := reply.(metav1.PartialObjectMetadataList)
	limit, err := strconv.Atoi(query.Get("limit"))
	if !isList || err != nil {
		return reply
	}
	slices.SortFunc(list.Items, func(a, b metav1.PartialObjectMetadata) int { return cmp.Compare(a.UID, b.UID) })
	if list.Items = list.Items[skip:]; len(list.Items) > limit {
		list.Items, list.Continue = list.Items[:limit], fmt.Sprint(list.ResourceVersion, " ", skip+limit)
	}
	return list
}

// fromEtcd runs read under the cluster's mutex, once the replica can reach etcd.
func (r *Replica) fromEtcd(ctx context.Context, read func() any) (reply any) {
	r.cluster.await(ctx, func() bool {
		if !r.faults.CutOff {
			reply = read()
		}
		return reply != nil
	})
	return reply
}

// read is fromEtcd, unless it is from a cache.
func (r *Replica) read(ctx context.Context, cached bool, read func() any) any {
	if !cached {
		return r.fromEtcd(ctx, read)
	}
	r.cluster.mu.Lock()
	defer r.cluster.mu.Unlock()
	return read()
}

// fromCache lists once the cache has reached v, and gives nil if it does not in time.
func (r *Replica) fromCache(ctx context.Context, s selector, v versioner.Version) (list any) {
	ctx, cancel := context.WithTimeout(ctx, cachePatience)
	defer cancel()
	r.cluster.await(ctx, func() bool {
		cache := r.caches[s.resource]
		if cache.version < v && !r.held(s.resource) && !r.faults.NoPull {
			cache.version = max(cache.version, r.cluster.etcd.version)
		}
		if cache.version >= v {
			list = cache.list(s)
		}
		return list != nil
	})
	return list
}

// consistentList comes from the cache if that is not behind etcd, and so shows lost writes after a restore.
func (r *Replica) consistentList(ctx context.Context, s selector, noPull bool) any {
	etcd := &r.cluster.etcd
	if v, ok := r.fromEtcd(ctx, func() any { return etcd.version }).(versioner.Version); ok && !noPull {
		if list := r.fromCache(ctx, s, v); list != nil {
			return list
		}
	}
	return r.fromEtcd(ctx, func() any { return etcd.list(s) })
}

func (r *Replica) watch(ctx context.Context, w http.ResponseWriter, from *cache, s selector, after versioner.Version, lasts time.Duration) any {
	send := func(what tier.EventType, object any) {
		_ = json.NewEncoder(w).Encode(map[string]any{"type": what, "object": object}) // ctx ends if the client has gone.
		w.(http.Flusher).Flush()
	}
	if after < from.built {
		status := failure(http.StatusGone)
		status.Message = fmt.Sprintf("too old resource version: %d (%d)", after, from.built)
		send("ERROR", status)
		return nil
	}
	w.(http.Flusher).Flush()
	for i, period := range [...]time.Duration{lasts - bookmarkLead, min(lasts, bookmarkLead)} {
		ctx, cancel := context.WithTimeout(ctx, period)
		defer cancel()
		var now store
		var rebuilt bool
		for r.cluster.await(ctx, func() bool {
			now, rebuilt = from.store, r.caches[s.resource] != from
			return rebuilt || len(now.after(after)) > 0
		}) {
			if rebuilt {
				return nil
			}
			for _, e := range now.after(after) {
				after = e.version
				if s.matches(e) {
					send(e.what, e.object())
				}
			}
		}
		if i == 0 && period > 0 {
			send("BOOKMARK", event{version: now.version}.object())
		}
	}
	return nil
}

func (e event) object() metav1.PartialObjectMetadata {
	return metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		Namespace: e.namespace, Name: e.name, UID: types.UID(e.uid), ResourceVersion: e.version.String(),
	}}
}

func (s store) get(of selector) any {
	if found := s.objects(of.matches); len(found) > 0 {
		return found[0].object()
	}
	status := failure(http.StatusNotFound)
	status.Details = &metav1.StatusDetails{Name: of.name}
	return status
}

func (s store) list(of selector) any {
	list := metav1.PartialObjectMetadataList{ListMeta: metav1.ListMeta{ResourceVersion: s.version.String()}}
	for _, e := range s.objects(of.matches) {
		list.Items = append(list.Items, e.object())
	}
	return list
}

func (c *Cluster) apiServices() any {
	return json.RawMessage(fmt.Sprintf(`{"items": [{"spec": {"group": %q, "service": {}}}, {"spec": {"group": "example.com"}}]}`, cmp.Or(c.aggregated, "none")))
}

func groups(names ...string) (list metav1.APIGroupList) {
	for _, name := range names {
		v1 := metav1.GroupVersionForDiscovery{GroupVersion: name + "/v1", Version: "v1"}
		list.Groups = append(list.Groups, metav1.APIGroup{Name: name, Versions: []metav1.GroupVersionForDiscovery{v1}, PreferredVersion: v1})
	}
	return list
}

func resourcesOf(group, unserved string) metav1.APIResourceList {
	list := metav1.APIResourceList{GroupVersion: strings.TrimPrefix(group+"/v1", "/")}
	for _, resource := range resources {
		if resource.Group == group && resource.Name != unserved {
			list.APIResources = append(list.APIResources, resource)
		}
	}
	return list
}

func failure(code int32) *metav1.Status {
	return &metav1.Status{Status: metav1.StatusFailure, Code: code}
}

func tooLarge() *metav1.Status {
	status := failure(http.StatusGatewayTimeout)
	status.Details = &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: metav1.CauseTypeResourceVersionTooLarge}}}
	return status
}
