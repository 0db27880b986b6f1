package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/oauth2"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // the one auth-provider that kubectl still has
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/transport"

	"github.com/rvobserver/rvobserver/cmd/internal/config"
)

var errNoKubeconfig = errors.New("no kubeconfig with a current context was found")

// kubeconfig finds access to Kubernetes as kubectl does, but never falls back on an address of its own.
// namespace is the context's.
func (a *app) kubeconfig(c config.Cluster) (access *rest.Config, namespace string, err error) {
	if access, namespace, err = a.readKubeconfig(c); err != nil {
		return nil, "", err
	}
	// client-go follows a token that has a file of its own, but not one written into the kubeconfig.
	if access.BearerToken != "" && access.BearerTokenFile == "" {
		source := &embeddedToken{app: a, cluster: c, host: access.Host, last: access.BearerToken}
		access.BearerToken = ""
		access.Wrap(transport.ResettableTokenSourceWrapTransport(transport.NewCachedTokenSource(source)))
	}
	return access, namespace, nil
}

// embeddedToken reads the kubeconfig again each minute, and after a 401. Its cache never calls it concurrently.
type embeddedToken struct {
	app        *app
	cluster    config.Cluster
	host, last string
}

func (e *embeddedToken) Token() (*oauth2.Token, error) {
	// The current context may have moved on to another cluster, whose token this one must not get.
	if now, _, err := e.app.readKubeconfig(e.cluster); err == nil && now.Host == e.host && now.BearerToken != "" {
		e.last = now.BearerToken
	}
	return &oauth2.Token{AccessToken: e.last, Expiry: time.Now().Add(time.Minute)}, nil
}

func (a *app) readKubeconfig(c config.Cluster) (access *rest.Config, namespace string, err error) {
	rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: c.Kubeconfig}
	rules.Precedence = filepath.SplitList(a.Getenv(clientcmd.RecommendedConfigPathEnvVar))
	if home := a.Getenv("HOME"); len(rules.Precedence) == 0 && home != "" {
		rules.Precedence = []string{filepath.Join(home, clientcmd.RecommendedHomeDir, clientcmd.RecommendedFileName)}
	}
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: c.Context})
	if access, err = loader.ClientConfig(); err == nil {
		namespace, _, err = loader.Namespace()
	}
	switch {
	case clientcmd.IsEmptyConfig(err) && c.Kubeconfig != "":
		return nil, "", fmt.Errorf("kubeconfig: %s has no current context that names a cluster: give --context", c.Kubeconfig)
	case clientcmd.IsEmptyConfig(err):
		return nil, "", errNoKubeconfig
	case err != nil:
		return nil, "", fmt.Errorf("kubeconfig: %w", err)
	}
	a.hasPlugin.Store(access.ExecProvider != nil || access.AuthProvider != nil)
	access.UserAgent = "rvobserver/" + buildVersion()
	if access.ExecProvider != nil && a.stdinUnavailable != "" {
		access.ExecProvider.StdinUnavailable, access.ExecProvider.StdinUnavailableMessage = true, a.stdinUnavailable
	}
	return access, namespace, nil
}

// relayStderr gives credential plugins a pipe in place of our standard error. A plugin that hangs
// outlives us, and would keep whoever reads our standard error waiting. Call stop before the exit.
func (a *app) relayStderr() (stop func()) {
	if !a.ownsGlobals || a.terminalWidth(a.Stderr) > 0 {
		return func() {}
	}
	r, w, err := os.Pipe()
	if err != nil {
		return func() {}
	}
	os.Stderr = w
	var copying sync.WaitGroup
	copying.Go(func() { _, _ = io.Copy(a.Stderr, r) })
	return func() {
		w.Close()
		if r.SetReadDeadline(time.Now().Add(20*time.Millisecond)) == nil {
			copying.Wait()
		}
	}
}
