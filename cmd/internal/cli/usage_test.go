package cli

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox/golden"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
)

func TestHelp(t *testing.T) {
	var got string
	for _, line := range []string{"--help", "check --help", "status --help", "diff --help", "lock --help", "help serve"} {
		got += "$ rvobserver " + line + "\n" + run(t, line).expect(t, exitOK).stdout.String() + "\n"
	}
	golden.Check(t, "testdata/help.txt", got)
}

func TestCompletion(t *testing.T) {
	run(t, "completion bash").expect(t, exitOK, "__start_rvobserver")
	run(t, "__complete check --expect ''").expect(t, exitOK, "write\ndelete\nany\nreached\npresent\n")
	run(t, "__complete check ''").expect(t, exitOK, "latest\n")
	run(t, "__complete check --kubeadm=").expect(t, exitOK, "ShellCompDirectiveFilterDirs")
	run(t, "__complete serve --log-format ''").expect(t, exitOK, "json\nconsole\n")
}

func TestAFolderIsNotTakenForAnObject(t *testing.T) {
	t.Chdir(t.TempDir())
	sandboxtest.Must(t, os.MkdirAll("deploy/prod", 0o700))
	run(t, "check latest deploy/prod --expect delete").expect(t, exitInvalid, "is a folder here")
}

func TestMistakesExitTwo(t *testing.T) {
	// Nothing may be dialled. If something is, it is a socket that does not exist.
	nowhere := strings.NewReplacer("ETCD", "--endpoints unix://"+filepath.Join(t.TempDir(), "none"), "SERVER", "--server http://127.0.0.1:0")
	for line, want := range map[string]string{
		"":                                         "Commands:",
		"chekc latest --endpoints a":               "did you mean check?",
		"help nothing":                             "unknown command",
		"completion":                               "Commands:",
		"version 2":                                "no arguments",
		"status":                                   "no cluster to look at",
		"serve":                                    "no cluster to look at",
		"serve ETCD --listen 0.0.0.0:0":            "--allow-anonymous",
		"serve ETCD --configmap a/b":               "need access to Kubernetes",
		"serve ETCD --resource cm":                 "no apiserver tier",
		"diff":                                     "no cluster to look at",
		"lock m0":                                  "no cluster to look at",
		"lock ETCD":                                "HOST: is required",
		"lock ETCD -- m0":                          "HOST: is required",
		"lock m0 ETCD --":                          "no command follows",
		"lock m0 ETCD --settle 5s":                 "has no effect without a command",
		"lock m0 --server http://127.0.0.1:1":      "unknown flag --server",
		"unlock ETCD":                              "HOST: is required",
		"diff ETCD /app/":                          "no arguments",
		"diff ETCD --prefix ''":                    "--prefix: is empty",
		"diff ETCD --rate 32m":                     "such as 32Mi",
		"diff ETCD --rate=-1":                      "such as 32Mi",
		"diff ETCD --limit some":                   "a whole number",
		"diff ETCD --timeout 0":                    "above zero",
		"diff ETCD --tier apiserver":               "no apiserver tier",
		"diff ETCD --resource cm --prefix /app/":   "leave it out",
		"diff ETCD -n a/b":                         "is not a namespace",
		"diff SERVER":                              "unknown flag",
		"check latest":                             "no cluster to look at",
		"check ETCD":                               "resourceVersion: is required",
		"check '' ETCD":                            "resourceVersion: is empty",
		"check 0 ETCD":                             "resourceVersion",
		"check -5 ETCD":                            "unknown flag -5",
		"check 5 6 ETCD":                           "one version",
		"check 5 ETCD --discover false":            "--discover=false",
		"check 5 --endpoint a":                     "did you mean --endpoints?",
		"check 5 ETCD --cluster a":                 "did you mean --cluster-name?",
		"check 5 ETCD -w json":                     "did you mean --output?",
		"check ETCD --resource-version 5":          "the version is the argument",
		"check 5 ETCD --resources cm":              "did you mean --resource?",
		"check - ETCD":                             "give it with -f",
		"check 5 ETCD -o yaml":                     "one of table, json",
		"check 5 ETCD --wait-all=":                 "wait-all",
		"check 5 ETCD --etcd-key ''":               "--etcd-key: is empty",
		"check latest ETCD --stopping ''":          "--stopping: is empty",
		"check latest ETCD --name --wait-all":      "another flag",
		"check 5 ETCD --expect any --expect=x":     "more than once",
		"check 5 ETCD --resource cm":               "no apiserver tier",
		"check 5 ETCD --resource cm,secrets":       "no apiserver tier",
		"check 5 ETCD --tier apiserver":            "no apiserver tier",
		"check 5 ETCD --min-members apiserver=2":   "which is not configured",
		"check 5 ETCD --cacert /none/ca.crt":       "/none/ca.crt",
		"check 5 --kubeconfig /none/config":        "/none/config",
		"check 5 ETCD --context prod":              `"prod"`,
		"check 5 --config /none/rv.yaml":           "/none/rv.yaml",
		"check 5 --kubeadm=/none":                  "there is no folder /none",
		"serve --kubeadm=/none":                    "there is no folder /none",
		"diff --kubeadm=testdata/help.txt":         "is not a folder",
		"status --kubeadm=testdata":                "holds neither",
		"check latest --kubeadm=/none /none":       "after an equals sign",
		"status --kubeadm=/none ./testdata":        "after an equals sign",
		"check deploy/web ETCD":                    "needs latest",
		"check latest deploy web ETCD":             "KIND/NAME",
		"check latest app.yaml ETCD":               "give each with -f",
		"check latest cm/a --name b ETCD":          "names its own objects",
		"check latest cm/a --expect reached ETCD":  "present, delete or any",
		"check latest -f testdata ETCD":            "holds no .yaml",
		"check latest -f - ETCD":                   "holds no object",
		"check latest -f - -f - ETCD":              "only once",
		"check latest -f https://a.example/x ETCD": "is a URL",
		"check -f testdata ETCD":                   "check latest -f",
		"check -f a -f b ETCD":                     "needs latest",
		"check latest -R ETCD":                     "no effect",
		"check latest --served ETCD":               "only by apiservers",
		"check latest --because x ETCD":            "without --rejects",
		"check --admits - SERVER":                  "must not lend its rights",
		"check latest --admits - ETCD":             "stand alone",
		"check 5 --admits - ETCD":                  "stand alone",
		"check --rejects - --expect delete ETCD":   "no effect",
		"check 5 -f - ETCD":                        "give one of",
		"check -f - ETCD":                          "empty",
		"check -f /none/out.json ETCD":             "/none/out.json",
		"check --canary --etcd-key k ETCD":         "no effect with --canary",
		"check --canary --served=false ETCD":       "--served: has no effect with --canary",
		"check --canary --hash ETCD":               "--hash: has no effect with --canary",
		"diff ETCD --limit 1 --limit 2":            "more than once",
		"check 5 --canary-prefix /x/ ETCD":         "without --canary",
		"check latest --hash SERVER":               "not offered by the service",
		"check --canary SERVER":                    "not offered by the service",
		"check 5 SERVER ETCD":                      "no effect with --server",
		"check 5 ETCD -password=hunter2":           "did you mean --password?",
		"check 5 ETCD ---password=hunter2":         "bad flag syntax",
		"check 5 ETCD --pasword=hunter2":           "did you mean --password?",
		"check 5 ETCD --user root hunter2":         "one version",
		"check 5 --endpoints http://u:hunter2@a":   "credentials",
	} {
		t.Run(line, func(t *testing.T) {
			line := nowhere.Replace(line)
			// A serve that wrongly starts must end too.
			ctx, cancel := context.WithTimeout(t.Context(), sandboxtest.Patience)
			defer cancel()
			got := new(invocation).run(ctx, "", "RVOBSERVER_LISTEN=127.0.0.1:0 "+line).expect(t, exitInvalid, want)
			if got.stdout.String() != "" || strings.Contains(got.stderr.String(), "hunter2") {
				t.Errorf("want nothing on standard output, and no password:\n%s%s", &got.stdout, &got.stderr)
			}
			if strings.HasPrefix(line, "check ") {
				if r := run(t, line+" -o json").expect(t, exitInvalid).report(t); r.OK || r.Verdict != observer.VerdictInvalid || r.Message == "" {
					t.Errorf("got %+v", r)
				}
			}
		})
	}
}

func TestAVariableIsNeverDroppedSilently(t *testing.T) {
	nowhere := " --endpoints unix://" + filepath.Join(t.TempDir(), "none")
	for variable, command := range map[string]string{
		"REJECTS": "check latest", "SERVED": "check latest", "STOPPING": "check latest", "HASH": "check latest",
		"WAIT_ALL": "check latest", "FILE": "check latest", "OUTPUT": "status", "PREFIX": "diff", "TIER": "diff",
	} {
		variable = "RVOBSERVER_" + variable
		run(t, variable+"=x "+command+" --timeout 10ms"+nowhere).expect(t, exitInvalid, variable+": is not read")
	}
	// One environment serves every command, so the settings and flags of the others are no mistake.
	run(t, "RVOBSERVER_TIMEOUT=30 RVOBSERVER_LISTEN=:1 RVOBSERVER_HASH=1 diff --timeout 10ms"+nowhere).expect(t, exitUnavailable)
}

func TestNoTokenInTheClear(t *testing.T) {
	// Each has a second mistake, a missing file or no cluster, so that none dials or listens.
	remote := " --server http://gate.example --server-token-file " + filepath.Join(t.TempDir(), "none")
	serve := "serve --listen :0 --token-auth-file " + writeFile(t, "tokens", "secret,alice,1")
	for _, line := range []string{"check latest" + remote, "status" + remote, serve} {
		run(t, line).expect(t, exitInvalid, "in the clear", "--allow-plaintext")
		if got := run(t, line+" --allow-plaintext").stderr.String(); strings.Contains(got, "plaintext") {
			t.Errorf("%s --allow-plaintext: %s", line, got)
		}
	}
}

func TestRefusedCallerExitsTwo(t *testing.T) {
	for status, hint := range map[int]string{http.StatusUnauthorized: "--server-token-file", http.StatusForbidden: "403"} {
		service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
		for _, command := range []string{"check latest", "status"} {
			run(t, command+" --timeout 30 --server "+service.URL).expect(t, exitInvalid, hint)
		}
		service.Close()
	}
}

func TestExitCodes(t *testing.T) {
	for verdict, want := range map[observer.Verdict]int{
		"timeout": 1, "invalid": 2, "unavailable": 3, "mismatch": 4, "expired": 4, "diverged": 5, "observed": 3, "": 3,
	} {
		if got := exitCode(observer.Report{Verdict: verdict}.Err()); got != want {
			t.Errorf("%q without ok: exit %d, want %d", verdict, got, want)
		}
	}
}

func TestInterruptWhileReadingInput(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	silent, w := io.Pipe()
	defer w.Close()
	var i invocation
	i.code = Run(ctx, []string{"check", "-f", "-", "-o", "json"}, Process{Stdin: silent, Stdout: &i.stdout, Stderr: &i.stderr, Getenv: func(string) string { return "" }})
	if r := i.expect(t, exitInterrupted, "interrupted").report(t); r.OK {
		t.Errorf("got %+v", r)
	}
	if r := interrupted(observer.Report{OK: true, Verdict: observer.VerdictObserved, Tiers: make([]observer.TierReport, 1)}); r.Err() == nil {
		t.Errorf("a yes survived an interrupt: %+v", r)
	}
}

func TestTextIsSafeForATerminal(t *testing.T) {
	const hostile = "m\x1b[2J\r\n\t\u202e\u009b\xffé"
	member := observer.MemberReport{Identity: observer.Identity{Name: hostile, Endpoint: hostile + "x"}, State: hostile, Message: hostile}
	item := observer.Report{Verdict: hostile, Key: hostile, Message: hostile, Tiers: []observer.TierReport{{Members: []observer.MemberReport{member}}}}
	a := &app{Process: Process{Stdout: io.Discard}}
	text := a.reportText(observer.Report{Verdict: hostile, Message: hostile, Items: []observer.Report{item}})
	if strings.ContainsAny(text, "\x1b\r\t\u202e\u009b") || strings.Count(text, "\n") != 7 || !strings.Contains(text, `m\x1b[2J\r\n\t\u202e\u009b`+"\uFFFDé") {
		t.Errorf("got %q", text)
	}
	if got := fit("ab日本語", 5); got != "ab日" {
		t.Errorf("got %q", got)
	}
}

// The plugin runs until the test lets it go, and the test until the command has closed its output.
func TestHangingCredentialPluginDoesNotOutlastTheTimeout(t *testing.T) {
	never := httptest.NewTLSServer(http.NotFoundHandler())
	defer never.Close()
	hold := writeFile(t, "hold", "")
	kubeconfig := writeFile(t, "kubeconfig", `{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
 clusters: [{name: c, cluster: {server: "`+never.URL+`", insecure-skip-tls-verify: true}}],
 users: [{name: u, user: {exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: sh,
   args: [-c, "echo logging in >&2; while test -e `+hold+`; do sleep 0.1; done"]}}}]}`)
	ctx, cancel := context.WithTimeout(t.Context(), sandboxtest.Patience)
	defer cancel()
	defer context.AfterFunc(ctx, func() { os.Remove(hold) })()

	output, err := program(t, "check latest --resource cm --timeout 3 --kubeconfig "+kubeconfig).CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != exitUnavailable || ctx.Err() != nil || !strings.Contains(string(output), "logging in") {
		t.Errorf("got %v, %v:\n%s", err, ctx.Err(), output)
	}
}

func TestOnlyAKubeconfigWithAPluginGetsTheHintAboutOne(t *testing.T) {
	never := httptest.NewTLSServer(http.NotFoundHandler())
	defer never.Close()
	kubeconfig := writeFile(t, "kubeconfig", `{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
 clusters: [{name: c, cluster: {server: "`+never.URL+`", insecure-skip-tls-verify: true}}],
 users: [{name: u, user: {tokenFile: /dev/stdin}}]}`)
	for _, command := range []string{"check latest", "status"} {
		cmd := program(t, command+" --resource cm --timeout 100ms --kubeconfig "+kubeconfig)
		_, err := cmd.StdinPipe() // the token never comes
		sandboxtest.Must(t, err)
		output, _ := cmd.CombinedOutput()
		if text := string(output); !strings.Contains(text, "no answer within") || strings.Contains(text, "plugin") {
			t.Errorf("%s: got %s", command, text)
		}
	}
}
