package apiserver_test

import (
	"net/http"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/rvobserver/rvobserver/observer/apiserver"
)

func TestNewRefuses(t *testing.T) {
	replica := func(address string) apiserver.Config {
		return apiserver.Config{REST: &rest.Config{}, Replicas: []string{address}}
	}
	for _, test := range []struct {
		cfg  apiserver.Config
		want string
	}{
		{apiserver.Config{}, "give a kubeconfig"},
		{apiserver.Config{REST: &rest.Config{}}, "names no server"},
		{apiserver.Config{REST: &rest.Config{Transport: &http.Transport{}}}, "custom Transport"},
		{apiserver.Config{REST: &rest.Config{TLSClientConfig: rest.TLSClientConfig{CAData: []byte("junk")}}}, "root certificates"},
		{apiserver.Config{REST: &rest.Config{}, Resources: []string{" "}}, "--resource: is empty"},
		{apiserver.Config{REST: &rest.Config{}, Resources: make([]string, 65)}, "at most 64"},
		{replica(""), "want https://host:port"},
		{replica("http://127.0.0.1:8080"), "want https://host:port"},
		{replica("127.0.0.1:port"), "want https://host:port"},
		{replica("https://me:hunter2@127.0.0.1"), "credentials belong in the kubeconfig"},
	} {
		if _, err := apiserver.New(test.cfg); err == nil || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, test.want)
		}
	}
}

func TestReplicasAreNamedHostAndPort(t *testing.T) {
	tier, err := apiserver.New(apiserver.Config{REST: &rest.Config{}, Replicas: []string{" 127.0.0.1:6443 ", "https://[::1]:6443/", "localhost"}})
	must(t, err)
	var names []string
	for _, f := range tier.Feeds() {
		names = append(names, f.Member.Name)
	}
	if got := strings.Join(names, " "); got != "127.0.0.1:6443 [::1]:6443 localhost:443" || tier.Tried() {
		t.Errorf("before Run: members %s, tried %t", got, tier.Tried())
	}
}
