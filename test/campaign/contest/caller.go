package contest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox/child"
	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/test/campaign/judge/turns"
)

// patience is the timeout of every wait, and the default of lock. Faults heal within seconds, but etcd may be starved.
const patience = 10 * time.Minute

// command says that it has begun, and ends when it is told to. The round, which owns the members, does its work.
var command = []string{"--", "/bin/sh", "-c", "echo; read -r _"}

// call has a caller restart its member and, if it is killed, takes the way out.
func (r *round) call(ctx context.Context, c caller) error {
	name := r.etcd.Member(c.member).Name
	if r.Check {
		return r.checkAndWork(ctx, c, name)
	}
	if killed, err := r.lock(ctx, c, name); err != nil || !killed {
		return err
	}
	r.update(func() { r.killed = c.killed })
	if c.wayOut != lockAsItIs {
		if err := r.startMember(ctx, c.member); err != nil {
			return err
		}
	}
	if c.wayOut != startAndUnlock {
		_, err := r.lock(ctx, caller{member: c.member}, name)
		return err
	}
	line := "unlock " + name
	if c.killed == before {
		line += " --settle 1s" // Nothing has restarted.
	}
	p, err := r.start(ctx, line)
	if err == nil {
		p.wait()
	}
	return err
}

func (r *round) checkAndWork(ctx context.Context, c caller, name string) error {
	p, err := r.start(ctx, "check latest --stopping "+name)
	if err != nil || p.wait() != 0 {
		return err
	}
	defer r.update(func() { r.releases++ })
	return r.work(ctx, caller{member: c.member, early: c.early, lag: c.lag}, p)
}

func (r *round) lock(ctx context.Context, c caller, name string) (killed bool, err error) {
	p, err := r.start(ctx, "lock "+name, command...)
	if err != nil {
		return false, err
	}
	if c.killed == before {
		if r.await(p.running, func() bool { return r.records[p.PID()] != 0 }) {
			p.Kill()
		}
	} else if n, _ := p.output.Read(make([]byte, 1)); n > 0 {
		err = r.work(ctx, c, p)
	}
	return p.wait() < 0, err
}

// work kills the caller's member, waits for a write, and starts the member again.
func (r *round) work(ctx context.Context, c caller, p *program) error {
	turn := turns.Turn{Span: turns.Span{Member: c.member, From: r.now()}, Asked: p.began}
	defer r.update(func() { r.history.Turns, r.pids = append(r.history.Turns, turn), append(r.pids, p.PID()) })
	r.update(func() { r.begun++ })
	r.await(ctx, func() bool { return !r.together || r.begun == len(r.callers) })
	end := func() {
		_, _ = fmt.Fprintln(p.input) // A check has no command to hear it.
		if c.killed == after {
			_ = link.Sleep(ctx, c.lag/10)
			p.Kill()
		}
	}
	if c.early {
		end()
		_ = link.Sleep(ctx, c.lag)
	}
	r.killMember(ctx, c.member)
	if turn.To = r.now(); c.killed == during {
		p.Kill()
		return nil
	}
	err := r.startMember(ctx, c.member)
	if !c.early {
		turn.To = r.now()
		end()
	}
	return err
}

// killMember returns once etcd has taken a write without that member, or plainly cannot.
func (r *round) killMember(ctx context.Context, i int) {
	r.etcd.Member(i).Kill()
	since := r.now()
	r.update(func() {
		if _, down := r.downSince[i]; !down {
			r.downSince[i] = since
		}
	})
	written := func() bool {
		return slices.ContainsFunc(r.history.Writes, func(w turns.Write) bool { return w.Sent >= since })
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	r.await(ctx, func() bool { return written() || len(r.downSince) > r.history.Members/2 })
	ctx, cancel = context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	r.await(ctx, written)
}

// startMember does nothing to a member that runs.
func (r *round) startMember(ctx context.Context, i int) error {
	var down bool
	r.update(func() {
		var since time.Duration
		if since, down = r.downSince[i]; down {
			r.history.Stops = append(r.history.Stops, turns.Span{Member: i, From: since, To: r.now()})
			delete(r.downSince, i)
		}
	})
	if !down {
		return nil
	}
	return r.etcd.Member(i).Start(ctx)
}

// A program is one run of rvobserver. Its command, if it has one, inherits input and output.
type program struct {
	*child.Process
	began         time.Duration
	running       context.Context
	input, output *os.File
	// wait returns the exit code, which is negative after a kill, and records any other.
	wait func() int
}

func (r *round) start(ctx context.Context, line string, more ...string) (*program, error) {
	reach := []string{"--endpoints", strings.Join(r.etcd.Endpoints(), ","), "--timeout", patience.String()}
	cmd := exec.CommandContext(ctx, r.Program, slices.Concat(strings.Fields(line), reach, more)...)
	log, logErr := os.CreateTemp(r.dir, strings.ReplaceAll(line, " ", "_")+".*.log")
	stdin, input, inErr := os.Pipe()
	output, stdout, outErr := os.Pipe()
	defer closeAll(log, stdin, stdout)
	if cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = []string{}, stdin, stdout, log; len(more) == 0 {
		cmd.Stdout = log
	}
	p, err := &program{began: r.now(), input: input, output: output}, errors.Join(logErr, inErr, outErr)
	if err == nil {
		p.Process, err = child.StartCommand(cmd)
	}
	if err != nil {
		closeAll(input, output)
		return nil, err
	}
	running, ended := context.WithCancel(ctx)
	go func() { <-p.Exited(); ended() }()
	p.running, p.wait = running, func() int {
		<-p.Exited()
		closeAll(input, output)
		exit := turns.Exit{Line: line, Code: cmd.ProcessState.ExitCode()}
		if exit.Code >= 0 {
			r.update(func() { r.history.Exits = append(r.history.Exits, exit) })
		}
		return exit.Code
	}
	return p, nil
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}
