package kube

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
)

// Config returns a new client configuration for this replica alone, with no rate limit.
func (r *Replica) Config(user User) *rest.Config {
	return &rest.Config{
		Host:            r.URL,
		BearerToken:     r.cluster.Token(user),
		TLSClientConfig: rest.TLSClientConfig{CAData: r.cluster.caPEM},
		QPS:             -1,
		WarningHandler:  rest.NoWarnings{},
	}
}

// Kubeconfig returns the path of a kubeconfig file that reaches this replica as the user.
func (r *Replica) Kubeconfig(user User) string {
	return filepath.Join(r.dir, string(user)+".kubeconfig")
}

// WriteKubeconfig writes a kubeconfig file that reaches this replica with any token, such as a
// ServiceAccount's. Its cluster, user and context are all named "sandbox".
func (r *Replica) WriteKubeconfig(path, token string) error {
	return writeKubeconfig(path, &clientcmdapi.Cluster{Server: r.URL, CertificateAuthorityData: r.cluster.caPEM}, token)
}

// WriteKubeconfig writes a kubeconfig file for any address that leads to the replicas, such as a balancer's.
func (c *Cluster) WriteKubeconfig(path, url string, user User) error {
	server := &clientcmdapi.Cluster{Server: url, CertificateAuthorityData: c.caPEM, TLSServerName: "kubernetes.default.svc"}
	return writeKubeconfig(path, server, c.Token(user))
}

func writeKubeconfig(path string, server *clientcmdapi.Cluster, token string) error {
	const name = "sandbox"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: server},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
}

// Kubectl prepares the real kubectl to run against this replica as Admin. It inherits nothing of the
// environment but PATH, so it cannot find another cluster.
func (r *Replica) Kubectl(ctx context.Context, args ...string) (*exec.Cmd, error) {
	path, err := tools.Find("kubectl")
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = []string{"KUBECONFIG=" + r.Kubeconfig(Admin), "HOME=" + r.dir, "PATH=" + os.Getenv("PATH")}
	return cmd, nil
}
