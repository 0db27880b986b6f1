package httpapi_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"

	"github.com/rvobserver/rvobserver/httpapi"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/apiserver"
	"github.com/rvobserver/rvobserver/observer/etcd"
)

// countingTier counts the questions that reach the members.
type countingTier struct {
	*apiserver.Tier
	asked atomic.Int64
}

func (c *countingTier) Members(q tier.Question) (tier.Roster, error) {
	c.asked.Add(1)
	return c.Tier.Members(q)
}

// realCluster runs both tiers until the test ends.
func realCluster(t *testing.T, replica *kube.Replica, store *sandbox.Cluster) (httpapi.Cluster, *countingTier) {
	members, err := etcd.New(etcd.Config{Endpoints: store.Endpoints()})
	sandboxtest.Must(t, err)
	replicas, err := apiserver.New(apiserver.Config{REST: replica.Config(kube.Admin), Replicas: []string{replica.URL}})
	sandboxtest.Must(t, err)
	var running sync.WaitGroup
	for _, run := range []func(context.Context){members.Run, replicas.Run} {
		running.Go(func() { run(t.Context()) })
	}
	t.Cleanup(running.Wait)
	counted := &countingTier{Tier: replicas}
	o, err := observer.New(observer.Config{Tiers: []observer.Tier{members, counted}})
	sandboxtest.Must(t, err)
	return httpapi.Cluster{Observer: o, Monitor: &fakeMonitor{}}, counted
}

func configMapManifest(namespace, name string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {namespace: %s, name: %s}\n", namespace, name)
}

const widgetManifests = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec: {group: example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}}
---
apiVersion: example.com/v1
kind: Widget
metadata: {namespace: shop, name: a}
`

func testRightsToObjects(t *testing.T, cluster *kube.Cluster, store *sandbox.Cluster, delegate *rest.Config, reviews *atomic.Int64) {
	replica := cluster.Replicas[0]
	for _, namespace := range []string{"shop", "bank"} {
		kubetest.Kubectl(t, replica, "", "create", "namespace", namespace)
	}
	kubetest.Kubectl(t, replica, configMapManifest("shop", "prices")+configMapManifest("bank", "rates"), "create", "-f", "-")
	printed := kubetest.Kubectl(t, replica, configMapManifest("bank", "hidden"), "create", "-f", "-", "-o", "json")

	// tenant may get the ConfigMaps of shop, and one of bank. operator may get all, and has the two rights of our own.
	urls := func(urls ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{NonResourceURLs: urls, Verbs: []string{"get"}}
	}
	getMaps := kubetest.Rule("configmaps", "get")
	getRates := kubetest.Rule("configmaps", "get")
	getRates.ResourceNames = []string{"rates"}
	kubetest.Grant(t, cluster, "tenant", "", urls("/v1/observe"))
	kubetest.Grant(t, cluster, "tenant", "shop", getMaps, kubetest.Rule("namespaces", "get"), kubetest.Rule("widgets.example.com", "get"))
	kubetest.Grant(t, cluster, "tenant", "bank", getRates)
	kubetest.Grant(t, cluster, "operator", "", urls("/v1/observe", "/v1/observe/etcd-keys", "/v1/observe/clusters/east"),
		getMaps, kubetest.Rule("customresourcedefinitions.apiextensions.k8s.io", "get"))
	tenant, operator := bearer("t"), bearer("o")

	s := start(t, httpapi.Config{Auth: httpapi.Auth{Delegate: delegate, TokenFile: newFile(t, "t,tenant,1\no,operator,2\n")}})
	real, tier := realCluster(t, replica, store)
	s.change(func(state *httpapi.State) {
		state.Timeout = sandboxtest.Patience
		state.Clusters = map[string]httpapi.Cluster{"default": real, "east": real}
	})
	const latest = gate + "latest"
	const deleted = `{"kind": "Status", "apiVersion": "v1", "status": "Success", "details": {"name": "gone", "kind": "configmaps", "uid": "u"}}`

	for _, c := range []struct{ target, body, right string }{
		{latest + "&resource=cm&namespace=bank&name=hidden", "", `get on configmaps "hidden" in the namespace "bank"`},
		{latest + "&resource=ConfigMap&namespace=bank&name=hidden&tier=etcd", "", "get on configmaps"},
		{latest + "&resource=cm&namespace=bank&name=hidden&uid=u&expect=delete", "", "get on configmaps"},
		{latest + "&resource=secrets&namespace=shop&name=prices", "", "get on secrets"},
		{latest + "&resource=nodes&namespace=shop&name=a", "", `get on nodes "a" cluster-wide`},
		{latest + "&resource=ns&namespace=shop&name=bank", "", `get on namespaces "bank"`},
		{gate + "5&resource=cm&namespace=bank", "", `get on configmaps in the namespace "bank"`},
		{gate + "5&resource=all&namespace=shop", "", "get on *.*"},
		{latest + "&key=/registry/configmaps/shop/prices", "", "nonResourceURL /v1/observe/etcd-keys"},
		{latest + "&resource=cm&namespace=shop&name=prices&cluster=east", "", "nonResourceURL /v1/observe/clusters/east"},
		{"/v1/observe", printed, `"hidden"`},
		{"/v1/observe", deleted, `get on configmaps "gone" cluster-wide`},
		{"/v1/observe?key=/a", "[5, 6]", "etcd-keys"},
		{latest, configMapManifest("shop", "prices") + configMapManifest("bank", "hidden"), `"hidden"`},
		{latest + "&expect=delete", widgetManifests, "get on customresourcedefinitions"},
	} {
		if c.body == "" {
			s.get(c.target, tenant).want(403, c.right)
		} else {
			s.post(c.target, c.body, tenant).want(403, c.right)
		}
	}
	exists := s.get(latest+"&resource=cm&namespace=bank&name=hidden", tenant).body
	absent := s.get(latest+"&resource=cm&namespace=bank&name=nosuch", tenant).body
	if strings.ReplaceAll(absent, "nosuch", "hidden") != exists {
		t.Errorf("the refusals differ:\n%s%s", exists, absent)
	}
	s.get(latest+"&resource=configmapz&namespace=bank&name=hidden", tenant).want(400, "did you mean")
	if n := tier.asked.Load(); n != 0 {
		t.Errorf("the members were asked %d times", n)
	}
	if logged := s.logged(); strings.Contains(logged, "hidden") || strings.Contains(logged, "bank") {
		t.Errorf("the caller's text is in the log: %s", logged)
	}

	for _, query := range []string{
		"&resource=cm&namespace=shop&name=prices", "&resource=cm&namespace=bank&name=rates", "&resource=ns&name=shop",
		"&resource=cm", "&resource=cm&namespace=bank", "&resource=cm&cluster=east",
	} {
		s.get(latest+query, tenant).want(200)
	}
	s.get(latest+"&resource=cm&namespace=shop&name=nosuch&expect=present", tenant).want(409)
	s.post("/v1/observe?namespace=shop", deleted, tenant).want(200)
	s.post("/v1/observe", printed, operator).want(200)
	s.post(latest+"&expect=delete", widgetManifests, operator).want(200)
	s.get(latest+"&key=/registry/configmaps/bank/hidden&resource=cm", operator).want(200)
	s.get(latest+"&resource=cm&namespace=bank&name=hidden&cluster=east", operator).want(200)

	var oneNamespace, manyNamespaces strings.Builder
	for i := range 1000 {
		oneNamespace.WriteString(configMapManifest("shop", fmt.Sprint("n", i)))
		manyNamespaces.WriteString(configMapManifest(fmt.Sprint("n", i), "a"))
	}
	before := reviews.Load()
	s.post(latest+"&expect=delete&tier=etcd", oneNamespace.String(), tenant).want(200)
	s.post(latest+"&expect=delete&tier=etcd", manyNamespaces.String(), operator).want(200)
	s.post(latest+"&expect=delete&tier=etcd", manyNamespaces.String(), tenant).want(403, `"n0"`)
	if n := reviews.Load() - before; n > 30 {
		t.Errorf("%d reviews for three requests of 1,000 items", n)
	}
}
