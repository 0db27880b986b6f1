package apiserver_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/rvobserver/rvobserver/internal/sandbox/certs"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/apiserver"
)

func (w *world) testRights(t *testing.T) {
	kubetest.Grant(t, w.Cluster, kube.Alice, "default", kubetest.Rule("configmaps", "get", "list", "watch"))
	g := newGate(t, w.config(kube.Alice))
	write := w.put(t, newName())
	g.want(ask(write), observer.VerdictObserved, "not tested for using one etcd")
	w.put(t, write.Name)
	g.passes(write)
	g.passes(asItStands(write))
	g.passes(observer.Claim{Latest: true, Resource: "cm", Namespace: "default"})

	g.want(ask(unnamed(write)), observer.VerdictUnavailable, "grant list on configmaps in all namespaces", denied, denied)
	g.want(ask(w.putIn(t, "kube-public", newName())), observer.VerdictUnavailable, "grant list on configmaps in namespace kube-public", denied, denied)
	for _, r := range g.want(ask(w.putSecret(t)), observer.VerdictUnavailable, "grant list on secrets in namespace default") {
		if strings.Contains(r.Message, string(kube.Alice)) {
			t.Errorf("the message repeats the server's: %s", r.Message)
		}
	}
	for _, f := range g.Feeds() {
		if !f.Up || f.Resource != "configmaps" || f.Namespace != "default" {
			t.Errorf("questions beyond our rights show in the feeds: %+v", f)
		}
	}

	kubetest.Grant(t, w.Cluster, kube.Bob, "", kubetest.Rule("configmaps", "list"))
	newGate(t, w.config(kube.Bob)).want(ask(unnamed(write)), observer.VerdictUnavailable, "grant watch on configmaps")
}

func plugin(t *testing.T, cfg apiserver.Config, script string) apiserver.Config {
	path := filepath.Join(t.TempDir(), "plugin")
	must(t, os.WriteFile(path, []byte(script), 0o600))
	cfg.REST.BearerToken = ""
	cfg.REST.ExecProvider = &clientcmdapi.ExecConfig{
		Command: "/bin/sh", Args: []string{path}, APIVersion: "client.authentication.k8s.io/v1", InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
	}
	return cfg
}

func (w *world) testCredentials(t *testing.T) {
	write := w.put(t, newName())
	const secret = "marked-credential"
	token, anonymous, untrusted := w.config(kube.Admin), w.config(kube.Admin), w.config(kube.Admin)
	anonymous.REST.BearerToken = ""
	token.REST.BearerToken = secret
	untrusted.REST.CAData = nil
	for text, cfg := range map[string]apiserver.Config{
		"(401)": token, "grant get on /api": anonymous, "not trusted": untrusted, "cannot be loaded": plugin(t, w.config(kube.Admin), "echo "+secret),
	} {
		g := newGate(t, cfg)
		reports := g.want(ask(write), observer.VerdictUnavailable, text, denied, denied)
		if report := fmt.Sprint(reports, g.want(ask(latest("widget")), observer.VerdictUnavailable, text)); strings.Contains(report, secret) {
			t.Errorf("a credential is in %s", report)
		}
		g.stop()
	}

	newGate(t, plugin(t, w.config(kube.Admin), fmt.Sprintf(
		`echo '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":%q}}'`, w.Token(kube.Admin)))).passes(write)

	// Neither the answer nor Run waits for a plugin that hangs.
	release := filepath.Join(t.TempDir(), "release")
	hanging := serve(t, plugin(t, w.config(kube.Admin), fmt.Sprintf("while [ ! -e %q ]; do sleep 0.1; done; exit 1", release)))
	if r := hanging.ask(t, observer.Question{Claim: write, Timeout: brief}); r.Verdict != observer.VerdictUnavailable {
		t.Errorf("with a hanging plugin: %s: %s", r.Verdict, r.Message)
	}
	hanging.stop()
	must(t, os.WriteFile(release, nil, 0o600))
}

func (w *world) testRotation(t *testing.T) {
	t.Run("token", func(t *testing.T) {
		accounts := w.a.Client.CoreV1().ServiceAccounts("default")
		_, err := w.a.Client.RbacV1().ClusterRoleBindings().Create(t.Context(), &rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: newName()},
			RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: "default", Name: "rotated"}},
		}, metav1.CreateOptions{})
		must(t, err)
		_, err = accounts.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "rotated"}}, metav1.CreateOptions{})
		must(t, err)
		issued, err := accounts.CreateToken(t.Context(), "rotated", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
		must(t, err)

		cfg := w.config(kube.Admin)
		cfg.REST.BearerToken, cfg.REST.BearerTokenFile = "expired", filepath.Join(t.TempDir(), "token")
		must(t, os.WriteFile(cfg.REST.BearerTokenFile, []byte("expired"), 0o600))
		w.passesAfter(t, cfg, func() { must(t, os.WriteFile(cfg.REST.BearerTokenFile, []byte(issued.Status.Token+"\n"), 0o600)) })
	})
	t.Run("certificate", func(t *testing.T) {
		kubetest.Grant(t, w.Cluster, kube.Carol, "", kubetest.Rule("configmaps", "list", "watch"))
		old, err := w.CA.Issue(certs.Request{Name: "nobody"})
		must(t, err)
		fresh, err := w.CA.Issue(certs.Request{Name: string(kube.Carol)})
		must(t, err)
		cfg := w.config(kube.Admin)
		cfg.REST.BearerToken, cfg.REST.CertFile, cfg.REST.KeyFile = "", old.CertFile, old.KeyFile
		w.passesAfter(t, cfg, func() {
			must(t, os.Rename(fresh.CertFile, old.CertFile))
			must(t, os.Rename(fresh.KeyFile, old.KeyFile))
		})
	})
}

func (w *world) passesAfter(t *testing.T, cfg apiserver.Config, rotate func()) {
	s, q := serve(t, cfg), ask(w.put(t, newName()))
	q.WaitAll = true
	must(t, differs(s.ask(t, q), observer.VerdictUnavailable, "", []observer.State{denied, denied}))
	rotate()
	sandboxtest.Eventually(t, func() error { return s.ask(t, q).Err() })
}
