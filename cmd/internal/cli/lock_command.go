package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/locking"
	"github.com/rvobserver/rvobserver/observer"
)

// lock takes the lock and, with a command, runs that and releases the lock. A failed command's report has no verdict.
func (a *app) lock(ctx context.Context, l *locking.Locker, command []string) (_ observer.Report, exit int) {
	hold, report := l.Take(ctx)
	if hold == nil {
		return report, exitCode(report.Err())
	}
	report = report.Because(cause.New("locked: %s", report.For(cause.Command).Message))
	if len(command) == 0 {
		hold.Finish(ctx)
		return report, exitOK
	}
	l.Say(cause.New("%s", report.Message))

	// The arguments may hold a secret.
	l.Say(cause.New("running %s", command[0]))
	exit, err := a.run(ctx, command, lockedMembers(hold))
	if err != nil {
		if report = invalid(err); ctx.Err() != nil {
			report = observer.Report{Verdict: observer.VerdictTimeout, Message: "nothing has run"}
		}
		if err := hold.GiveBack(ctx); err != nil {
			report = report.Noting(err.Error())
		}
		return report, exitCode(report.Err())
	}
	if hold.Finish(ctx); exit != exitOK {
		const failed = "%s failed with the exit code %d; the lock is kept until rvobserver unlock %s"
		return observer.Report{Message: fmt.Sprintf(failed, command[0], exit, hold.Record.Holder())}, exit
	}
	l.Say(cause.New("%s has ended", command[0]))
	report = hold.Release(ctx)
	return report, exitCode(report.Err())
}

// lockedMembers tells the command where the host's members are, for each tier in which it has one.
func lockedMembers(hold *locking.Hold) (env []string) {
	for _, m := range hold.Record.Members {
		env = append(env, "RVOBSERVER_LOCKED_"+strings.ToUpper(string(m.Tier))+"="+cmp.Or(m.Endpoint, m.Name))
	}
	return env
}

// run passes our signals on to a command, and returns its exit code as a shell would. With an error, it never started.
func (a *app) run(ctx context.Context, command, env []string) (exit int, _ error) {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	defer signal.Stop(signals)
	child := exec.Command(command[0], command[1:]...)
	child.Stdin, child.Stdout, child.Stderr, child.Env = a.Stdin, a.Stdout, a.Stderr, append(os.Environ(), env...)
	if err := ctx.Err(); err != nil {
		return 0, err
	} else if err := child.Start(); err != nil {
		return 0, err
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = child.Wait() // Its state says how it ended.
	}()
	for {
		select {
		case received := <-signals:
			_ = child.Process.Signal(received) // It may just have ended.
		case <-ended:
			if status, ok := child.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
				return 128 + int(status.Signal()), nil
			}
			return child.ProcessState.ExitCode(), nil
		}
	}
}
