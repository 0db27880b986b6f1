// Package cli is the command line, and the one place that wires the other packages together.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/rvobserver/rvobserver/cmd/internal/logging"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/observer"
)

// The exit codes.
const (
	exitOK          = 0
	exitNotYet      = 1 // a timeout; for status and serve, any failure that is not the caller's
	exitInvalid     = 2
	exitUnavailable = 3
	exitMismatch    = 4
	exitDiverged    = 5
	exitInterrupted = 130
)

// exitCode takes the Err of a report.
func exitCode(err error) int {
	switch {
	case err == nil:
		return exitOK
	case errors.Is(err, observer.ErrTimeout):
		return exitNotYet
	case errors.Is(err, observer.ErrInvalid):
		return exitInvalid
	case errors.Is(err, observer.ErrMismatch), errors.Is(err, observer.ErrExpired):
		return exitMismatch
	case errors.Is(err, observer.ErrDiverged):
		return exitDiverged
	}
	return exitUnavailable
}

// Process holds a command's standard streams and environment.
type Process struct {
	// Program is the name that it was started by. Under kubectl's name for a plugin, it is one.
	Program        string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Getenv         func(string) string

	// ownsGlobals is set when the process runs nothing else, so that os.Stderr and the libraries' loggers may be replaced.
	ownsGlobals bool
}

// Main runs the command line of this process, and returns its exit code.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	logging.RouteLibraries(zap.NewNop())
	return Run(ctx, os.Args[1:], Process{
		Program: os.Args[0], Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Getenv: os.Getenv, ownsGlobals: true,
	})
}

// app is one run of the program. A command sets exit, or returns an error, which is always the caller's mistake.
type app struct {
	Process
	exit int
	// stdinUnavailable, if not empty, says why a credential plugin may not prompt.
	stdinUnavailable string
	// hasPlugin is set once a kubeconfig with a credential plugin has been read.
	hasPlugin atomic.Bool
}

// Run runs one command line and returns its exit code. The end of ctx is an interrupt.
func Run(ctx context.Context, args []string, p Process) int {
	a := &app{Process: p}
	root := a.rootCommand()
	if p.runsAs(completerProgram) {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	root.SetArgs(append([]string{}, args...))
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return a.exit
	}
	if cmd.Flags().Lookup("output") != nil && asksForJSON(args) {
		a.printJSON(invalid(err))
	} else {
		a.printError(err.Error())
		fmt.Fprintf(p.Stderr, "See '%s --help'.\n", cmd.CommandPath())
	}
	return exitInvalid
}

func invalid(err error) observer.Report {
	return observer.Report{Verdict: observer.VerdictInvalid}.Because(cause.Of(err))
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "rvobserver",
		Short: "Tell whether a write has reached every etcd member and kube-apiserver replica",
		Example: `  # Has every member of this etcd caught up?
  rvobserver check latest --endpoints 127.0.0.1:2379

  # The same for both tiers, on a kubeadm control-plane node
  sudo rvobserver check latest --kubeadm

  # Upgrade the host cp2 once that is safe, and wait until it is back
  sudo rvobserver lock cp2 --kubeadm -- ssh cp2 sudo kubeadm upgrade node

  # Wait until every kube-apiserver replica has what kubectl just wrote
  kubectl apply -f app.yaml -o json | rvobserver check -f -`,
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(a.Stdin)
	root.SetOut(a.Stdout)
	root.SetErr(a.Stderr)
	root.SetVersionTemplate(versionLine() + "\n")
	root.SetUsageFunc(printUsage)
	root.SetFlagErrorFunc(explainFlagError)
	root.AddCommand(a.checkCommand(), a.statusCommand(), a.diffCommand(), a.lockCommand(), a.unlockCommand(), a.serveCommand(), versionCommand())
	if a.runsAs(pluginProgram) {
		a.wordAsPlugin(root)
	}
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()

	a.requireSubcommand(root)
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "completion":
			a.requireSubcommand(cmd)
		case "help":
			cmd.Args = func(_ *cobra.Command, topic []string) error {
				found, rest, _ := root.Find(topic)
				return knownSubcommand(found, rest)
			}
		default:
			addCompletions(cmd)
			cmd.Args = cobra.MatchAll(noStrayFolder, cmd.Args)
		}
	}
	return root
}

// requireSubcommand keeps a command that only prints help from exiting 0, which a script would take for a yes.
func (a *app) requireSubcommand(cmd *cobra.Command) {
	cmd.Args = knownSubcommand
	cmd.FParseErrWhitelist.UnknownFlags = true
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		a.exit = exitInvalid
		cmd.SetOut(a.Stderr)
		return cmd.Help()
	}
}
