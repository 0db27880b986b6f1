package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/user"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/rvobserver/rvobserver/cmd/internal/config"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/internal/locking"
	"github.com/rvobserver/rvobserver/observer"
)

const lockHelp = `Wait until it is safe to stop a host and no other is being stopped, and take the lock.
With a command: run it, wait until the host is back, and release the lock. Without: keep it for unlock.

HOST is a host's name or address, or a server's name, id or URL. Several may name the servers of one host.

Exit codes are those of check, and 1 while another host holds the lock. If the command fails, the exit code
is its own, and the lock is kept. If it never ran, no lock is left.`

const unlockHelp = `Wait until a host has restarted and is current, and no other server is worse off, and release its lock.

Exit codes are those of check, and 0 if that host does not hold the lock.`

func (a *app) lockCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lock HOST [flags] [-- COMMAND...]",
		Short: "Stop one host at a time, and only when that is safe",
		Long:  lockHelp,
		Example: `  sudo rvobserver lock cp2 --kubeadm -- ssh cp2 sudo kubeadm upgrade node

  # In two steps, around a reboot
  rvobserver lock m1 --endpoints 127.0.0.1:2379
  rvobserver unlock m1 --endpoints 127.0.0.1:2379`,
		Args: func(cmd *cobra.Command, args []string) error { return hostArgs(beforeDash(cmd, args)) },
	}
	withLocker := a.addLockFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		host := beforeDash(cmd, args)
		command, out := args[len(host):], a.Stdout
		if len(command) > 0 {
			if _, err := exec.LookPath(command[0]); err != nil {
				return err
			}
			out = a.Stderr // Standard output is the command's.
		} else if cmd.ArgsLenAtDash() >= 0 {
			return errors.New("no command follows --: is a shell variable unset?")
		} else if cmd.Flags().Changed("settle") {
			return errors.New("--settle: has no effect without a command: give it to unlock")
		}
		return withLocker(host, out, func(ctx context.Context, l *locking.Locker) (observer.Report, int) {
			return a.lock(ctx, l, command)
		})
	}
	return cmd
}

func (a *app) unlockCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "unlock HOST",
		Short: "Release a host's lock, once it is back",
		Long:  unlockHelp,
		Example: `  rvobserver unlock m1 --endpoints 127.0.0.1:2379

  # After work that restarted nothing
  sudo rvobserver unlock cp2 --kubeadm --settle 10s`,
		Args: func(_ *cobra.Command, args []string) error { return hostArgs(args) },
	}
	var force bool
	withLocker := a.addLockFlags(cmd, config.Option{Name: "force", Parser: config.Switch(&force),
		Usage: "release the lock at once, whatever the state of the host"})
	cmd.RunE = func(_ *cobra.Command, host []string) error {
		return withLocker(host, a.Stdout, func(ctx context.Context, l *locking.Locker) (observer.Report, int) {
			report := l.Unlock(ctx, force)
			return report, exitCode(report.Err())
		})
	}
	return cmd
}

func beforeDash(cmd *cobra.Command, args []string) []string {
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		return args[:dash]
	}
	return args
}

func hostArgs(host []string) error {
	if len(host) == 0 || slices.ContainsFunc(host, func(name string) bool { return strings.TrimSpace(name) == "" }) {
		return errors.New("HOST: is required (is a shell variable unset?): give a host's name or address")
	}
	return nil
}

// lockWork returns its last line and the exit code.
type lockWork func(context.Context, *locking.Locker) (observer.Report, int)

// addLockFlags defines flags that are never settings: a timeout that suits a question would cut an upgrade short.
// The function that it returns reads them, and does some work with the cluster connected.
func (a *app) addLockFlags(cmd *cobra.Command, more ...config.Option) func(host []string, out io.Writer, _ lockWork) error {
	timeout, settle, hash := 10*time.Minute, time.Duration(0), true
	flags := config.Define(cmd.Flags(), "Lock", append(more,
		config.Option{Name: "timeout", Once: true, Parser: config.Duration(&timeout),
			Usage: "how long each wait may take: a `duration`, or a number of seconds (default 10m)"},
		config.Option{Name: "settle", Once: true, Parser: config.Duration(&settle),
			Usage: "release once the host has stayed up for this `duration`, even if nothing on it has restarted"},
		config.Option{Name: "hash", Parser: config.Switch(&hash),
			Usage: "the servers must also hold the same data; --hash=false asks for positions alone (default true)"},
	)...)
	loader := config.NewLoader(config.Lock, cmd.Flags(), a.Getenv)

	return func(host []string, out io.Writer, work lockWork) error {
		s, _, settingsErr := loader.Load()
		if err := errors.Join(flags.Parse(), settingsErr); err != nil {
			return err
		}
		c, err := a.newCluster(s, s.ClusterName, clusterOptions{direct: true})
		if err != nil {
			return err
		}
		var printing sync.Mutex
		line := func(text string) {
			printing.Lock()
			defer printing.Unlock()
			fmt.Fprintln(out, time.Now().Format(time.TimeOnly), printable(text))
		}
		l := &locking.Locker{
			Observer: c.observer, Tiers: c.tiers, Host: host, By: whoWeAre(), Settle: settle,
			Question: observer.Question{Timeout: timeout, OpenEnded: !cmd.Flags().Changed("timeout"), SkipHash: !hash},
			Say:      func(step cause.Text) { line(step.Words(cause.Command)) },
		}
		if c.everyResource {
			l.Question.Resource = resource.Every
		}

		// After an interrupt the tiers are still needed, to give the lock back.
		connected, disconnect := context.WithCancel(context.WithoutCancel(cmd.Context()))
		closed := make(chan struct{})
		go func() { defer close(closed); c.runTiers(connected) }()
		defer await(connected, closeGrace, func() struct{} { return <-closed })
		defer disconnect()
		defer a.relayStderr()()

		report, exit := work(cmd.Context(), l)
		if a.exit, report = exit, report.For(cause.Command); cmd.Context().Err() != nil && exit == exitCode(report.Err()) && !report.OK {
			a.exit, report.Message = exitInterrupted, "interrupted; "+report.Message
		}
		if report.Verdict == observer.VerdictInvalid {
			a.printError(report.Message)
			return nil
		} else if !report.OK && report.Verdict != "" {
			report.Message = string(report.Verdict) + ": " + report.Message
		}
		last, notes := fitVerdict(printable(report.Message), verdictWidth-len(time.TimeOnly+" "), report.OK, "")
		for _, note := range notes {
			line("note: " + note)
		}
		line(last)
		return nil
	}
}

// whoWeAre tells the next caller where to look. Either part may be unknown.
func whoWeAre() string {
	name := fmt.Sprint("uid ", os.Getuid())
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	machine, _ := os.Hostname()
	return fmt.Sprintf("%s@%s (pid %d)", name, machine, os.Getpid())
}
