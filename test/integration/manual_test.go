package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/child"
	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

const (
	checkout = "../.."
	// The manual's addresses. In the test's own network namespace nothing else can be listening on them.
	manualEtcd    = "127.0.0.1:2379"
	manualService = "http://127.0.0.1:8379"
)

const onlyE2E = "it needs a kubeadm cluster, on which make e2e runs it"

// exemptions are the blocks that are not run, each known by a text that no other remaining block of its page holds.
var exemptions = []struct{ page, text, reason string }{
	{"README.md", "make demo", "it compiles for minutes and would run this suite again; .ci/run runs both commands"},
	{"README.md", "kubeadm upgrade node", onlyE2E},
	{"docs/upgrades.md", "upgrade apply", onlyE2E},
	{"docs/upgrades.md", "upgrade node", onlyE2E},
	{"docs/upgrades.md", "restart kubelet", onlyE2E},
	{"docs/upgrades.md", "use read.yaml", onlyE2E},
	{"docs/upgrades.md", "rolling-restart.sh", onlyE2E},
	{"docs/upgrades.md", "systemctl reboot", onlyE2E},
	{"docs/upgrades.md", `unlock "$(hostname)"`, onlyE2E},
	{"docs/upgrades.md", "kubeadm reset", onlyE2E},
	{"docs/upgrades.md", "member remove", onlyE2E},
	{"docs/upgrades.md", "--print-join-command", onlyE2E},
	{"docs/upgrades.md", "snapshot restore", onlyE2E},
	{"docs/upgrades.md", "etcd.old", onlyE2E},
	{"docs/upgrades.md", "unlock cp2", onlyE2E},
	{"docs/deployment.md", "make image", "it pushes to a registry; test/deploy builds and pushes the image"},
	{"docs/deployment.md", "kubectl apply -k", "it needs the reader's overlay, and clashes with the Helm install above it; test/deploy applies the base"},
	{"docs/deployment.md", "--server https://localhost:8379", onlyE2E},
	{"docs/deployment.md", "-CAkey", onlyE2E},
	{"docs/deployment.md", "systemctl enable", "it needs sudo and systemd"},
}

// premises are what a page tells its reader to have before the first block.
var premises = map[string]struct{ folder, script string }{
	"README.md":         {script: "kubectl apply -f docs/examples/operator/"},
	"docs/pipelines.md": {folder: "docs/examples"},
	"docs/runbook.md":   {script: "rvobserver serve --endpoints " + manualEtcd},
}

var codeBlock = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```")

func readPage(t *testing.T, page string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(checkout, page))
	sandboxtest.Must(t, err)
	return string(text)
}

// guides lists the pages in the README's table of guides, and then the README.
func guides(t *testing.T) (pages []string) {
	_, table, found := strings.Cut(readPage(t, "README.md"), "\n| Guides |")
	if !found {
		t.Fatal("the README has no table of guides")
	}
	table, _, _ = strings.Cut(table, "\n\n")
	isSection := func(link string) bool { return strings.Contains(link, "#") }
	return append(slices.DeleteFunc(linksOf(table), isSection), "README.md")
}

// scriptsOf returns a page's sh blocks, and the steps of its CI workflows, in order and without the exempt ones.
func scriptsOf(t *testing.T, page string) (scripts []string) {
	for _, block := range codeBlock.FindAllStringSubmatch(readPage(t, page), -1) {
		switch language, text := block[1], block[2]; {
		case language == "sh":
			scripts = append(scripts, text)
		case language == "yaml" && strings.HasPrefix(text, "jobs:"):
			scripts = append(scripts, workflowSteps(t, text)...)
		case !slices.Contains([]string{"yaml", "go", "console"}, language) && strings.Contains(text, "rvobserver "):
			t.Errorf("%s: mark this block sh, so that it is run, or console if it is output:\n%s", page, text)
		}
	}
	for _, exempt := range exemptions {
		if exempt.page != page {
			continue
		}
		before := len(scripts)
		scripts = slices.DeleteFunc(scripts, func(script string) bool { return strings.Contains(script, exempt.text) })
		if n := before - len(scripts); n != 1 {
			t.Errorf("%s: %d blocks hold %q, want the one that is exempt because %s", page, n, exempt.text, exempt.reason)
		}
	}
	return scripts
}

func workflowSteps(t *testing.T, text string) (scripts []string) {
	var workflow struct {
		Jobs map[string]struct{ Steps []struct{ Run string } }
	}
	sandboxtest.Must(t, yaml.Unmarshal([]byte(text), &workflow))
	for _, job := range workflow.Jobs {
		for _, step := range job.Steps {
			if step.Run != "" {
				scripts = append(scripts, step.Run)
			}
		}
	}
	if len(scripts) == 0 {
		t.Errorf("this workflow runs nothing:\n%s", text)
	}
	return scripts
}

func TestManualExemptsOnlyWhatItNames(t *testing.T) {
	pages := guides(t)
	for _, page := range pages {
		scriptsOf(t, page)
	}
	for _, exempt := range exemptions {
		if !slices.Contains(pages, exempt.page) {
			t.Errorf("%s has an exemption, and is not listed as a guide", exempt.page)
		}
	}
}

// testManual runs the README and the guides as written. It must be called inside kubetest.Isolated.
func testManual(t *testing.T, sh shell, etcd *sandbox.Cluster) {
	front, err := link.Listen(manualEtcd, etcd.Member(0).Addr)
	sandboxtest.Must(t, err)
	t.Cleanup(front.Close)
	sh = append(slices.Clone(sh), "RVOBSERVER_TIMEOUT=1m") // The default is too short for a machine that runs other tests too.
	for _, page := range guides(t) {
		t.Run(path.Base(page), func(t *testing.T) { followPage(t, sh, page) })
	}
}

func followPage(t *testing.T, sh shell, page string) {
	scripts, premise := scriptsOf(t, page), premises[page]
	if premise.script != "" {
		scripts = slices.Insert(scripts, 0, premise.script)
	}
	// Blocks write files, so they run in a copy.
	clone := t.TempDir()
	for _, folder := range []string{"deploy", "docs/examples"} {
		sandboxtest.Must(t, os.CopyFS(filepath.Join(clone, folder), os.DirFS(filepath.Join(checkout, folder))))
	}
	dir := filepath.Join(clone, premise.folder)

	stopService := func() {}
	for _, script := range scripts {
		if strings.HasPrefix(script, "rvobserver serve ") {
			stopService()
			stopService = sh.serve(t, dir, script)
		} else {
			sandboxtest.Must(t, sh.run(t, dir, script))
		}
	}
}

// serve leaves a script running, as in another terminal, and returns once its service finds the cluster healthy.
func (s shell) serve(t *testing.T, dir, script string) (stop func()) {
	if strings.Contains(strings.TrimSpace(script), "\n") {
		t.Fatalf("nothing after serve would run, so give it a block of one line:\n%s", script)
	}
	var log strings.Builder
	cmd := s.command(t, dir, "exec "+script)
	cmd.Stderr = &log
	service, err := child.StartCommand(cmd)
	sandboxtest.Must(t, err)
	t.Cleanup(service.Kill)
	sandboxtest.Eventually(t, func() error {
		select {
		case <-service.Exited():
			t.Fatalf("the service ended:\n%s\n%s", script, &log)
		default:
		}
		return serviceHealthy()
	})
	return service.Kill
}

func serviceHealthy() error {
	response, err := (&http.Client{Timeout: sandboxtest.Patience}).Get(manualService + "/v1/status")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var status map[string]any
	if err := json.NewDecoder(response.Body).Decode(&status); err != nil {
		return err
	}
	if status["healthy"] != true {
		return fmt.Errorf("the service finds the cluster unhealthy: %v", status)
	}
	return nil
}
