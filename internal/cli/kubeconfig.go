package cli

import (
	"errors"
	"fmt"
	"path/filepath"

	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // the one auth-provider that kubectl still has
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/rvobserver/rvobserver/internal/config"
)

var errNoKubeconfig = errors.New("no kubeconfig with a current context was found")

// kubeconfig finds access to Kubernetes as kubectl does, but never falls back on an address of its own.
// namespace is the context's.
func (a *app) kubeconfig(c config.Cluster) (access *rest.Config, namespace string, err error) {
	rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: c.Kubeconfig, Precedence: filepath.SplitList(a.Getenv(clientcmd.RecommendedConfigPathEnvVar))}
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
	access.UserAgent = "rvobserver/" + buildVersion()
	if access.ExecProvider != nil && a.stdinTaken != "" {
		access.ExecProvider.StdinUnavailable, access.ExecProvider.StdinUnavailableMessage = true, a.stdinTaken
	}
	return access, namespace, nil
}
