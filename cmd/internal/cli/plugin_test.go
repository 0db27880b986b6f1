package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
)

// plugin is the real kubectl, with a PATH that holds only this program, under kubectl's names for it.
type plugin struct{ kubectl, path string }

func installPlugin(t *testing.T) plugin {
	p := plugin{kubectl: tools.Need(t, "kubectl"), path: t.TempDir()}
	self, err := os.Executable()
	sandboxtest.Must(t, err)
	for _, name := range []string{"kubectl-rvobserver", "kubectl_complete-rvobserver"} {
		sandboxtest.Must(t, os.Symlink(self, filepath.Join(p.path, name)))
	}
	return p
}

func (p plugin) run(t *testing.T, stdin, line string) *invocation {
	var i invocation
	cmd := exec.CommandContext(t.Context(), p.kubectl, strings.Fields(line)...)
	// Without the last, the race detector holds up each exit for a second.
	cmd.Env = []string{actAsMain + "=1", "PATH=" + p.path, "GORACE=atexit_sleep_ms=0"}
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = t.TempDir(), strings.NewReader(stdin), &i.stdout, &i.stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	i.code = cmd.ProcessState.ExitCode()
	return &i
}

func TestThroughKubectl(t *testing.T) {
	p := installPlugin(t)
	p.run(t, "", "rvobserver --help").expect(t, exitOK, "Usage:\n  kubectl rvobserver COMMAND", "-o json | kubectl rvobserver check -f -")
	p.run(t, "", "rvobserver check --timeot 1").expect(t, exitInvalid, "See 'kubectl rvobserver check --help'.")
	p.run(t, "", "__complete rvobserver check --expect de").expect(t, exitOK, "delete\n")
}

func TestPluginHelpNeverSaysTheBareName(t *testing.T) {
	bare := regexp.MustCompile(`(?m)^.*(^|[\s(])rvobserver\s.*$`)
	for _, command := range []string{"", "check", "status", "diff", "lock", "unlock", "serve", "version", "help", "completion bash"} {
		var i invocation
		i.code = Run(t.Context(), strings.Fields(command+" --help"), Process{Program: "/opt/bin/kubectl-rvobserver", Stdout: &i.stdout, Stderr: &i.stderr})
		help := i.expect(t, exitOK, "Usage:\n  kubectl rvobserver "+command).stdout.String()
		if line := bare.FindString(strings.ReplaceAll(help, "kubectl rvobserver", "")); line != "" {
			t.Errorf("%s --help says %q", command, line)
		}
	}
}
