package wire

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/staticpod"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// MirrorPods reads what the control plane's static pods show. That is nothing if we may not list them.
func (c *Conn) MirrorPods(ctx context.Context) (w tier.Wiring, _ error) {
	list, err := fetch[corev1.PodList](ctx, c, request{
		path: "/api/v1/namespaces/kube-system/pods", need: cause.New("list on pods in namespace kube-system"),
		query: url.Values{"labelSelector": {"component in (etcd,kube-apiserver)"}},
	})
	if code := StatusOf(err).Code; code == http.StatusForbidden || code == http.StatusNotFound {
		return w, nil
	}
	for _, pod := range list.Items {
		if pod.Labels["component"] == "etcd" {
			w.EtcdNodes = append(w.EtcdNodes, pod.Spec.NodeName, pod.Status.HostIP)
		}
		for _, container := range pod.Spec.Containers {
			if container.Name == "kube-apiserver" {
				args := slices.Concat(container.Command, container.Args)
				w.EtcdServers = append(w.EtcdServers, staticpod.EtcdServers(args, pod.Spec.NodeName))
			}
		}
	}
	return w, err
}

// /flagz varies what stands between a flag and its value.
var etcdServersLine = regexp.MustCompile(`(?m)^etcd-servers[:= ]+\[(.+)\]$`)

// EtcdServers reads that flag from /flagz. There are none if the replica has no such page, or refuses it.
func (c *Conn) EtcdServers(ctx context.Context) ([]string, error) {
	resp, err := c.open(ctx, request{path: "/flagz", accept: "text/plain", need: cause.New("get on the URL /flagz"), optional: true})
	if code := StatusOf(err).Code; code == http.StatusForbidden || code == http.StatusNotFound {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	page, err := io.ReadAll(io.LimitReader(resp.Body, maxReply))
	if line := etcdServersLine.FindSubmatch(page); line != nil {
		return strings.Split(string(line[1]), ","), err
	}
	return nil, err
}
