package cli

import (
	"os"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/observer"
)

func TestWithKubernetes(t *testing.T) {
	tools.Need(t, "kube-apiserver")
	store := sandboxtest.Start(t, sandbox.Options{Size: 1})
	replica := kubetest.Start(t, kube.Options{Etcd: store.Endpoints()}).Replicas[0]
	kubectl := func(t *testing.T, line string) string {
		return kubetest.Kubectl(t, replica, "", strings.Fields(line)...)
	}
	endpoints, kubeconfig := " --endpoints "+store.Member(0).Addr, replica.Kubeconfig(kube.Admin)

	t.Run("tiers and namespace", func(t *testing.T) {
		text, err := os.ReadFile(kubeconfig)
		sandboxtest.Must(t, err)
		own := writeFile(t, "kubeconfig", string(text))
		kubectl(t, "--kubeconfig "+own+" config set-context --current --namespace kube-public")
		version := kubectl(t, "create configmap app -n kube-public -o jsonpath={.metadata.resourceVersion}")
		check := "KUBECONFIG=" + own + " check -o json --timeout 30 " + version + endpoints + " "
		run(t, check+"--resource cm --name app --apiservers "+replica.URL).expect(t, exitOK, `"apiserver"`)
		run(t, check+"--resource cm --name other --apiservers "+replica.URL).expect(t, exitMismatch, "is looked for in kube-public")
		if r := run(t, check+"--resource ns --name default --apiservers "+replica.URL).report(t); r.Verdict != observer.VerdictMismatch || strings.Contains(r.Message, "looked for") {
			t.Errorf("want a mismatch with no hint about the namespace, got %s: %s", r.Verdict, r.Message)
		}
		run(t, check+"--resource cm --name app -n default --apiservers "+replica.URL).expect(t, exitMismatch)
		// Replicas on loopback cannot be discovered, so only the choice of tiers is judged.
		for flags, want := range map[string]string{
			"":                                 "etcd",
			"--resource cm --name app":         "etcd apiserver",
			"--resource cm --resource secrets": "etcd apiserver",
			"--resource cm --tier etcd":        "etcd",
			"--resource cm --tier apiserver":   "apiserver",
		} {
			var tiers []string
			for _, tier := range run(t, check+flags).report(t).Tiers {
				tiers = append(tiers, string(tier.Tier))
			}
			if got := strings.Join(slices.Compact(tiers), " "); got != want {
				t.Errorf("with %q: the tiers are %q, want %q", flags, got, want)
			}
		}
		run(t, "status --timeout 30 --resource cm --apiservers "+replica.URL+" --kubeconfig "+own).expect(t, exitOK, "configmaps")
	})

	t.Run("as a plugin of kubectl", func(t *testing.T) {
		plugin, written := installPlugin(t), kubectl(t, "create configmap gated -o json")
		gate := "rvobserver check -f - --timeout 30 --kubeconfig " + kubeconfig + " --apiservers " + replica.URL
		plugin.run(t, written, gate).expect(t, exitOK, "1 of 1 replicas")
		plugin.run(t, written, gate+" --expect delete").expect(t, exitMismatch)
	})

	t.Run("ConfigMap", func(t *testing.T) {
		before := goleak.IgnoreCurrent()
		flags := "--max-lag 7 --configmap default/settings --apiservers " + replica.URL + " --kubeconfig " + kubeconfig + endpoints
		s, stop := serve(t, flags)
		s.shows("/readyz", "200 OK")
		s.shows("/v1/status", `"maxLagSeconds":7`)

		kubectl(t, "create configmap other --from-literal max-lag=1")
		kubectl(t, "create configmap settings --from-literal max-lag=8 --from-literal quorum=2 --from-literal timeout=100ms")
		s.shows("/v1/status", `"maxLagSeconds":8`)
		s.shows("/v1/observe?resourceVersion=latest&tier=etcd", `"required":2`)

		kubectl(t, "label configmap settings changes=nothing")
		kubectl(t, `patch configmap settings -p {"data":{"max-lag":"9","quorum":"most"}}`)
		s.shows("/metrics", "rvobserver_config_last_reload_successful 0")
		sandboxtest.Must(t, contains(s.get("/v1/status"), `"maxLagSeconds":8`))
		if applied := strings.Count(s.log.String(), "settings applied"); applied != 1 {
			t.Errorf("settings were applied %d times, want once:\n%s", applied, s.log)
		}

		kubectl(t, `patch configmap settings -p {"data":{"quorum":"all","log-level":"error"}}`)
		s.shows("/metrics", "rvobserver_config_last_reload_successful 1")
		kubectl(t, "delete configmap settings")
		s.shows("/v1/status", `"maxLagSeconds":7`)
		if applied := strings.Count(s.log.String(), "settings applied"); applied != 2 {
			t.Errorf("the change made at log-level error must not be logged:\n%s", s.log)
		}
		stop()
		sandboxtest.Eventually(t, func() error { return goleak.Find(before) })
	})

	t.Run("a kubeconfig's token is followed", func(t *testing.T) {
		text, err := os.ReadFile(kubeconfig)
		sandboxtest.Must(t, err)
		own := writeFile(t, "kubeconfig", strings.ReplaceAll(string(text), replica.Config(kube.Admin).BearerToken, "expired"))
		s, _ := serve(t, "--resource cm --apiservers "+replica.URL+" --kubeconfig "+own)
		s.shows("/readyz", "200 OK")
		s.shows("/v1/observe?resourceVersion=latest&timeout=1", `"unavailable"`)
		sandboxtest.Must(t, os.WriteFile(own, text, 0o600))
		s.shows("/v1/observe?resourceVersion=latest", "200 OK")
	})

	t.Run("not ready before the first sync", func(t *testing.T) {
		kubectl(t, "create configmap late --from-literal max-lag=3")
		replica.Kill()
		s, _ := serve(t, "--configmap default/late --apiservers "+replica.URL+" --kubeconfig "+kubeconfig+endpoints)
		s.shows("/v1/observe?resourceVersion=latest&tier=etcd", "200 OK")
		sandboxtest.Must(t, contains(s.get("/readyz"), "ConfigMap has not been read"))
		kubetest.Restart(t, replica)
		s.shows("/readyz", "200 OK")
		sandboxtest.Must(t, contains(s.get("/v1/status"), `"maxLagSeconds":3`))
	})
}
