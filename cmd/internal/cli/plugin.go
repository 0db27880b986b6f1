package cli

import (
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

// kubectl looks on PATH for programs of these names: a plugin, and what completes its arguments.
const (
	pluginProgram    = "kubectl-rvobserver"
	completerProgram = "kubectl_complete-rvobserver"
)

func (p Process) runsAs(program string) bool { return filepath.Base(p.Program) == program }

// commandName is what the user types to run this program.
func (p Process) commandName() string {
	if p.runsAs(pluginProgram) {
		return "kubectl rvobserver"
	}
	return "rvobserver"
}

// wordAsPlugin must run before cobra adds its own commands, whose help copies the name.
func (p Process) wordAsPlugin(root *cobra.Command) {
	root.Use = pluginProgram
	root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: p.commandName()}
	for _, cmd := range append([]*cobra.Command{root}, root.Commands()...) {
		cmd.Example = strings.ReplaceAll(cmd.Example, " rvobserver ", " "+p.commandName()+" ")
	}
}
