package config

import (
	"io/fs"
	"maps"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// machine maps absolute paths to the text of files.
type machine map[string]string

// rootOnly is the text of a file that we may not read.
const rootOnly = "root only"

func (m machine) open(path string) (fs.File, error) {
	if m[path] == rootOnly {
		return nil, fs.ErrPermission
	}
	files := fstest.MapFS{}
	for name, text := range m {
		files[name[1:]] = &fstest.MapFile{Data: []byte(text)}
	}
	return files.Open(strings.TrimPrefix(path, "/"))
}

// with changes some files, and removes those whose text is empty.
func (m machine) with(changes machine) machine {
	m = maps.Clone(m)
	maps.Copy(m, changes)
	maps.DeleteFunc(m, func(_, text string) bool { return text == "" })
	return m
}

func (m machine) resolve(t *testing.T, command Command, line, file string) (Settings, error) {
	t.Helper()
	l := newLoader(t, command, line)
	l.open = m.open
	return l.Resolve([]byte(file), nil)
}

// cluster is the one that check would connect to.
func (m machine) cluster(t *testing.T, line, file string) Cluster {
	t.Helper()
	s, err := m.resolve(t, Check, line, file)
	if err != nil {
		t.Fatalf("%q with file %q: %v", line, file, err)
	}
	return s.Clusters[s.ClusterName]
}

// The tests of package cli read the whole of what kubeadm writes.
const (
	manifestPath    = "/etc/kubernetes/manifests/kube-apiserver.yaml"
	stackedManifest = `apiVersion: v1
kind: Pod
spec:
  containers:
  - command:
    - kube-apiserver
    - --advertise-address=192.0.2.1
    - --allow-privileged=true
    - --etcd-cafile=/etc/kubernetes/pki/etcd/ca.crt
    - --etcd-certfile=/etc/kubernetes/pki/client.crt
    - --etcd-keyfile=/etc/kubernetes/pki/client.key
    - --etcd-servers=https://127.0.0.1:2379
    name: kube-apiserver
    volumeMounts:
    - {mountPath: /etc/kubernetes/pki, name: k8s-certs}
  volumes:
  - {hostPath: {path: /etc/kubernetes/pki}, name: k8s-certs}
`
)

func controlPlane(dir string) machine {
	m := machine{filepath.Join(dir, "manifests/kube-apiserver.yaml"): stackedManifest}
	for _, name := range []string{"admin.conf", "kubelet.conf", "pki/etcd/ca.crt", "pki/client.crt", "pki/client.key"} {
		m[filepath.Join(dir, name)] = "some text"
	}
	return m
}

// edited is a control-plane node whose manifest has each old text replaced by a new one.
func edited(oldAndNew ...string) machine {
	return controlPlane("/etc/kubernetes").with(machine{manifestPath: strings.NewReplacer(oldAndNew...).Replace(stackedManifest)})
}

func stackedCluster(dir string) Cluster {
	return Cluster{
		Kubeadm: dir, Endpoints: []string{"https://127.0.0.1:2379"}, Kubeconfig: dir + "/admin.conf",
		CACert: dir + "/pki/etcd/ca.crt", Cert: dir + "/pki/client.crt", Key: dir + "/pki/client.key",
		EtcdServers: []tier.EtcdServers{{Replica: "192.0.2.1:6443", URLs: []string{"https://127.0.0.1:2379"}}},
		Discover:    true, InsecureTransport: true, EtcdPrefix: "/registry", CanaryPrefix: "/rvobserver/canary/",
	}
}

func TestKubeadmFolder(t *testing.T) {
	m := controlPlane("/etc/kubernetes").with(controlPlane("/etc/rv/copy"))
	for _, tc := range []struct{ line, file, want string }{
		{"--kubeadm", "", "/etc/kubernetes"},
		{"RVOBSERVER_KUBEADM=1", "", "/etc/kubernetes"},
		{"", "kubeadm: true", "/etc/kubernetes"},
		{"--kubeadm=/etc/rv/copy", "kubeadm: true", "/etc/rv/copy"},
		{"HOME=/etc/rv --kubeadm=~/copy", "", "/etc/rv/copy"},
		{"", "kubeadm: copy", "/etc/rv/copy"},
		{"--cluster-name east", "kubeadm: /none\nclusters: {east: {kubeadm: copy}, west: {kubeadm: /none}}", "/etc/rv/copy"},
		{"--cluster-name east --kubeadm", "clusters: {east: {etcd-prefix: /registry}}", "/etc/kubernetes"},
	} {
		equal(t, m.cluster(t, tc.line, tc.file), stackedCluster(tc.want))
	}
}

func TestKubeadmIsUnreadWhereItIsUnused(t *testing.T) {
	equal(t, resolve(t, Check, "--kubeadm=false --endpoints a", "kubeadm: true").Top, resolve(t, Check, "--endpoints a", "").Top)
	equal(t, resolve(t, Check, "RVOBSERVER_KUBEADM=true --server s", "").Remote.URL, "s")
	equal(t, resolve(t, Check, "--endpoints a", "clusters: {east: {kubeadm: true, cert: own.crt}}").Top.Endpoints, []string{"a"})

	s, err := controlPlane("/etc/kubernetes").resolve(t, Serve, "--kubeadm", "clusters: {east: {endpoints: east}}")
	if east := s.Clusters["east"]; err != nil || east.UsesTLS() || east.NamesAPIServers() {
		t.Errorf("a named cluster must not get the node's keys: got %+v, %v", east, err)
	}
}

func TestEverySourceBeatsKubeadm(t *testing.T) {
	// A file that another takes the place of need not be there.
	m := edited("--allow-privileged=true", "--etcd-prefix=/node").with(machine{"/etc/kubernetes/admin.conf": "", "/etc/kubernetes/pki/etcd/ca.crt": rootOnly})
	want := stackedCluster("/etc/kubernetes")
	want.Endpoints, want.CACert, want.Kubeconfig, want.EtcdPrefix = []string{"etcdctl"}, "/env", "/file", "/flag"
	equal(t, m.cluster(t, "ETCDCTL_ENDPOINTS=etcdctl RVOBSERVER_CACERT=/env --etcd-prefix /flag --kubeadm", "kubeconfig: /file"), want)
}

func TestManifestsAsPeopleEditThem(t *testing.T) {
	const servers = "--etcd-servers=https://127.0.0.1:2379"
	for name, m := range map[string]machine{
		"value on its own line": edited(servers, "--etcd-servers\n    - https://127.0.0.1:2379"),
		"a switch before it":    edited("--allow-privileged=true", "--allow-privileged"),
		"underscores":           edited("--etcd-servers", "--etcd_servers"),
		"args":                  edited("    - kube-apiserver\n", "    - kube-apiserver\n    args:\n"),
		"commented out":         edited(servers, servers+"\n    # - --etcd-prefix=/old"),
		"repeated":              edited("--allow-privileged=true", "--etcd-cafile=/old.crt"),
		"no overrides":          edited("--allow-privileged=true", "--etcd-servers-overrides="),
		"a sidecar":             edited("  containers:\n", "  containers:\n  - {name: proxy, args: [--etcd-servers=other]}\n"),
		"mounted elsewhere":     edited("=/etc/kubernetes/pki", "=/certs", "mountPath: /etc/kubernetes/pki", "mountPath: /certs/"),
		"a subPath":             edited("{path: /etc/kubernetes/pki}", "{path: /etc/kubernetes}", "pki, name", "pki, subPath: pki, name"),
		"CRLF":                  edited("\n", "\r\n"),
	} {
		t.Run(name, func(t *testing.T) { equal(t, m.cluster(t, "--kubeadm", ""), stackedCluster("/etc/kubernetes")) })
	}

	c := edited(servers, "--etcd-servers=a,b\n    - --etcd-servers=c\n    - --etcd-prefix=/k8s\n    - --etcd-servers-overrides=/events#d;e,apps/deployments#f").cluster(t, "--kubeadm", "")
	equal(t, c.Endpoints, []string{"a", "b", "c"})
	equal(t, c.EtcdPrefix, "/k8s")
	equal(t, c.Overrides, []string{"/events#d;e", "apps/deployments#f"})
}

func TestKubeadmMistakes(t *testing.T) {
	node := controlPlane("/etc/kubernetes")
	for _, tc := range []struct {
		machine
		line, want string
	}{
		{machine{}, "--kubeadm", "--kubeadm: there is no folder /etc/kubernetes"},
		{node, "RVOBSERVER_KUBEADM=/etc", "RVOBSERVER_KUBEADM: /etc holds neither"},
		{node, "--kubeadm=", "--kubeadm: is empty"},
		{node, "--kubeadm --server s", "--kubeadm: has no effect with --server"},
		{machine{"/etc/kubernetes/kubelet.conf": rootOnly}, "--kubeadm", "is a worker node's"},
		{machine{"/etc/kubernetes/kubelet.conf": rootOnly, manifestPath: rootOnly}, "--kubeadm", "is a worker node's"},
		{node.with(machine{manifestPath: ""}), "--kubeadm --cacert ca.crt", "kube-apiserver is stopped"},
		{node.with(machine{manifestPath: rootOnly}), "--kubeadm", "kube-apiserver.yaml, which kubeadm keeps for root: use sudo"},
		{node.with(machine{"/etc/kubernetes/pki/client.key": rootOnly}), "--kubeadm", "client.key, which kubeadm keeps for root: use sudo, or give --key"},
		{node.with(machine{"/etc/kubernetes/admin.conf": ""}), "--kubeadm", "admin.conf is missing: restore it, or give --kubeconfig"},
		{node.with(machine{"/copy/manifests/kube-apiserver.yaml": stackedManifest, "/copy/admin.conf": "a"}), "--kubeadm=/copy --cert a --key b", "/copy/pki/etcd/ca.crt is missing"},
		{edited("    name:", "\tname:"), "--kubeadm", "line 13 is indented with a tab"},
		{edited("name: kube-apiserver", "name: etcd"), "--kubeadm", "has no container named kube-apiserver"},
		{edited("--etcd-servers=", "--other="), "--kubeadm --endpoints a", "has no --etcd-servers"},
		{edited("=https://127.0.0.1:2379", ""), "--kubeadm", "needs an argument"},
		{edited("=https://127.0.0.1:2379", "="), "--kubeadm", "kube-apiserver.yaml: --etcd-servers: is empty"},
		{edited("--allow-privileged=true", "--etcd-prefix=/$(NAME)"), "--kubeadm", "--etcd-prefix holds a $(VARIABLE)"},
	} {
		if _, err := tc.resolve(t, Check, tc.line, ""); err == nil || !strings.Contains(err.Error(), tc.want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%q: got %v, want only %q", tc.line, err, tc.want)
		}
	}
}

func TestSettingsChangeWhileTheManifestIsAway(t *testing.T) {
	m, l := controlPlane("/etc/kubernetes"), newLoader(t, Serve, "--kubeadm")
	l.open = m.open
	for _, file := range []string{"", "quorum: majority"} {
		s, err := l.Resolve([]byte(file), nil)
		if err != nil {
			t.Fatal(err)
		}
		equal(t, s.Clusters[DefaultCluster], stackedCluster("/etc/kubernetes"))
		delete(m, manifestPath)
	}
}

func TestAParkedManifestIsRead(t *testing.T) {
	parked := machine{manifestPath: "", "/etc/kubernetes/kube-apiserver.yaml.parked": stackedManifest}
	equal(t, controlPlane("/etc/kubernetes").with(parked).cluster(t, "--kubeadm", ""), stackedCluster("/etc/kubernetes"))
}
