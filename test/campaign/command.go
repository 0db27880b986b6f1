package main

import (
	"bytes"
	"context"
	"fmt"
	"net/url"
	"os/exec"
	"strings"

	"github.com/rvobserver/rvobserver/internal/sandbox/child"
	"github.com/rvobserver/rvobserver/test/campaign/judge"
)

// A command puts questions through `rvobserver check`.
type command struct {
	program string
	// reach are the flags that lead to the servers, and server is the URL of the service.
	reach  []string
	server string
}

func (c command) run(ctx context.Context, q question, fields url.Values) (exit int, printed []byte, err error) {
	return c.execute(ctx, c.args(q.Claim, fields), nil, q.printed)
}

func (c command) execute(ctx context.Context, args, env []string, stdin []byte) (exit int, printed []byte, err error) {
	cmd := exec.CommandContext(ctx, c.program, args...)
	var stdout, stderr bytes.Buffer
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = append([]string{}, env...), bytes.NewReader(stdin), &stdout, &stderr
	process, err := child.StartCommand(cmd)
	if err != nil {
		return 0, nil, err
	}
	<-process.Exited()
	if stdout.Len() == 0 {
		return 0, nil, fmt.Errorf("%v: %s", cmd.ProcessState, &stderr)
	}
	return cmd.ProcessState.ExitCode(), stdout.Bytes(), nil
}

func (c command) args(claim judge.Claim, fields url.Values) []string {
	args := []string{"check", "--output=json"}
	if claim.Via == judge.CheckServer {
		args = append(args, "--server="+c.server)
	} else {
		args = append(args, c.reach...)
		if claim.Resource == "" && claim.Tier != judge.Etcd && !claim.OfEverything() {
			fields.Set("resource", strings.Join(resourceNames(), ",")) // as the service has them
		}
	}
	if claim.Printed {
		args = append(args, "-f", "-")
	}
	for name := range fields {
		switch value := fields.Get(name); name {
		case "resourceVersion":
			args = append(args, value)
		case "key":
			args = append(args, "--etcd-key="+value)
		default:
			args = append(args, "--"+name+"="+value)
		}
	}
	return args
}
