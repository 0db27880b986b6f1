package cli

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rvobserver/rvobserver/cmd/internal/config"
)

const helpWidth = 110

// usualFlags are those that most uses of a command need, most needed first.
var usualFlags = map[string][]string{
	"check":  {"file", "namespace", "resource", "name", "expect", "stopping", "endpoints", "kubeconfig", "kubeadm", "server", "timeout", "output"},
	"status": {"endpoints", "kubeconfig", "kubeadm", "server", "resource", "output"},
	"diff":   {"endpoints", "kubeconfig", "kubeadm", "prefix", "resource", "namespace", "output"},
	"lock":   {"endpoints", "kubeconfig", "kubeadm", "timeout", "settle"},
	"unlock": {"endpoints", "kubeconfig", "kubeadm", "timeout", "settle", "force"},
	"serve":  {"endpoints", "kubeconfig", "kubeadm", "resource", "listen", "config"},
}

// printUsage lists a command's usual flags, and then the others in their groups, in the order of their definition.
func printUsage(cmd *cobra.Command) error {
	var b strings.Builder
	if cmd.HasAvailableSubCommands() {
		fmt.Fprintf(&b, "Usage:\n  %s COMMAND\n\nCommands:\n", cmd.CommandPath())
		for _, sub := range cmd.Commands() {
			if sub.IsAvailableCommand() {
				fmt.Fprintf(&b, "  %-12s%s\n", sub.Name(), sub.Short)
			}
		}
	} else {
		fmt.Fprintf(&b, "Usage:\n  %s\n", cmd.UseLine())
	}
	if cmd.HasExample() {
		fmt.Fprintf(&b, "\nExamples:\n%s\n", cmd.Example)
	}

	var titles []string
	groups := map[string]*pflag.FlagSet{}
	add := func(title string, f *pflag.Flag) {
		if groups[title] == nil {
			titles, groups[title] = append(titles, title), &pflag.FlagSet{}
		}
		groups[title].AddFlag(f)
	}
	usual := usualFlags[cmd.Name()]
	for _, name := range usual {
		add("Usual", cmd.Flags().Lookup(name))
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if !slices.Contains(usual, f.Name) {
			add(groupOf(f), f)
		}
	})
	for _, title := range titles {
		fmt.Fprintf(&b, "\n%s flags:\n%s", title, groups[title].FlagUsagesWrapped(helpWidth))
	}
	_, err := io.WriteString(cmd.OutOrStderr(), b.String())
	return err
}

func groupOf(f *pflag.Flag) string {
	if group := f.Annotations[config.GroupAnnotation]; len(group) > 0 {
		return group[0]
	}
	return "Other"
}

// addCompletions offers the values of enums, and file names only where a file is wanted.
func addCompletions(cmd *cobra.Command) {
	if cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if f.Name == "kubeadm" {
			f.Annotations[cobra.BashCompSubdirsInDir] = nil
		} else if kind, _ := pflag.UnquoteUsage(f); kind != "file" {
			choices := cobra.FixedCompletions(f.Annotations[config.ChoicesAnnotation], cobra.ShellCompDirectiveNoFileComp)
			// It fails only for a flag that is missing or has its completion already.
			_ = cmd.RegisterFlagCompletionFunc(f.Name, choices)
		}
	})
}

// explainFlagError adds a hint, and leaves out the rest of the argument, which may be a password.
func explainFlagError(cmd *cobra.Command, err error) error {
	if _, ok := errors.AsType[*pflag.InvalidSyntaxError](err); ok {
		return errors.New("bad flag syntax: want --name value or --name=value")
	}
	missing, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	var names []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	typed, meant := "--"+missing.GetSpecifiedName(), missing.GetSpecifiedName()
	if rest := missing.GetSpecifiedShortnames(); rest != "" {
		typed, meant = typed[1:], rest
	}
	typed, _, _ = strings.Cut(typed, " ")
	// The spellings of HTTP, etcdctl and the other commands are too far off to be found as typos.
	near := map[string]string{
		"cluster": "cluster-name", "w": "output", "write-out": "output", "port": "listen", "canary": "canary-interval",
	}[meant]
	if !slices.Contains(names, near) {
		near = config.Nearest(meant, names)
	}
	if cmd.Name() == "check" && config.Nearest(meant, []string{"resourceversion", "revision", "rev", "rv"}) != "" {
		return fmt.Errorf("unknown flag %s: the version is the argument, as in check 42", typed)
	}
	if near != "" {
		return fmt.Errorf("unknown flag %s (did you mean --%s?)", typed, near)
	}
	return fmt.Errorf("unknown flag %s", typed)
}

func knownSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var names []string
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			names = append(names, sub.Name())
		}
	}
	if near := config.Nearest(args[0], names); near != "" {
		return fmt.Errorf("unknown command %.40q (did you mean %s?)", args[0], near)
	}
	return fmt.Errorf("unknown command %.40q: want one of %s", args[0], strings.Join(names, ", "))
}

// atMost refuses further arguments without repeating them: one may be a password that lost its flag.
func atMost(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) <= n:
			return nil
		case slices.Contains(args, "false"), slices.Contains(args, "true"):
			return errors.New("a switch takes its value after an equals sign, as in --discover=false")
		case n == 0:
			return fmt.Errorf("%s takes no arguments, and got %d", cmd.Name(), len(args))
		}
		return fmt.Errorf("%s takes one version, and got %d arguments: is a shell variable unset, or a list not joined by commas?", cmd.Name(), len(args))
	}
}

// noStrayFolder catches --kubeadm DIR, which would read the default folder and take DIR for an argument.
func noStrayFolder(cmd *cobra.Command, args []string) error {
	isPath := func(arg string) bool { return filepath.IsAbs(arg) || strings.Contains(arg, "/") && exists(arg) }
	if cmd.Flags().Changed("kubeadm") && slices.ContainsFunc(beforeDash(cmd, args), isPath) {
		return errors.New("an argument is a path: --kubeadm takes its folder after an equals sign, as in --kubeadm=DIR")
	}
	return nil
}
