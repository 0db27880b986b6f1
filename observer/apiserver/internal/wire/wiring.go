package wire

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/hosts"
	"github.com/rvobserver/rvobserver/internal/core/staticpod"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

const (
	// sourceAnnotation is set by the kubelet that keeps a mirror pod.
	sourceAnnotation = "kubernetes.io/config.source"
	// startSlack allows for the time between a container's start and that of its server.
	startSlack = 5 * time.Second
	// mirrorLag is how long a kubelet gets to show a new process. One that never does must not block a repair.
	mirrorLag = 2 * time.Minute
)

// Mirrors is what the control plane's static pods show.
type Mirrors struct {
	tier.Wiring
	// readySince has an entry for each replica's mirror pod: when its container started, or zero unless it is ready.
	readySince map[string]time.Time
}

// Lag says that the kubelet has yet to show a replica's process. Until then, its mirror pod may have the flags of the last one.
func (m Mirrors) Lag(replica tier.Process) bool {
	if len(m.readySince) == 0 || time.Since(replica.Started) > mirrorLag {
		return false
	}
	for name, since := range m.readySince {
		if hosts.GoesBy(replica.Identity, name) && since.Add(startSlack).After(replica.Started) {
			return false
		}
	}
	return true
}

// MirrorPods shows nothing if we may not list them.
func (c *Conn) MirrorPods(ctx context.Context) (Mirrors, error) {
	list, err := fetch[corev1.PodList](ctx, c, request{
		path: "/api/v1/namespaces/kube-system/pods", need: cause.New("list on pods in namespace kube-system"),
		query: url.Values{"labelSelector": {"component in (etcd,kube-apiserver)"}},
	})
	if code := StatusOf(err).Code; code == http.StatusForbidden || code == http.StatusNotFound {
		return Mirrors{}, nil
	}
	return mirrorsOf(list.Items), err
}

func mirrorsOf(pods []corev1.Pod) Mirrors {
	w := Mirrors{readySince: map[string]time.Time{}}
	for _, pod := range pods {
		if pod.Labels["component"] == "etcd" {
			w.EtcdNodes = append(w.EtcdNodes, pod.Spec.NodeName, pod.Status.HostIP)
		}
		for _, container := range pod.Spec.Containers {
			if container.Name == "kube-apiserver" {
				flag := staticpod.EtcdServers(slices.Concat(container.Command, container.Args), pod.Spec.NodeName)
				w.EtcdServers = append(w.EtcdServers, flag)
				if _, static := pod.Annotations[sourceAnnotation]; static {
					w.readySince[flag.Replica] = readySince(pod.Status, container.Name)
				}
			}
		}
	}
	return w
}

func readySince(pod corev1.PodStatus, container string) time.Time {
	for _, status := range pod.ContainerStatuses {
		if status.Name == container && status.Ready && status.State.Running != nil {
			return status.State.Running.StartedAt.Time
		}
	}
	return time.Time{}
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
