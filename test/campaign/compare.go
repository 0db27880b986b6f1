package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/test/campaign/judge"
)

// compare runs `rvobserver diff` while the writes go on, and records what it said.
func (n *injector) compare(ctx context.Context, damage judge.Damage) {
	if !n.compares {
		return
	}
	args := slices.Concat([]string{"diff", "--output=json"}, n.reach)
	// Unlike the flag, the variable leaves etcd's other keys in the comparison.
	env := []string{"RVOBSERVER_RESOURCE=" + strings.Join(resourceNames(), ",")}
	if !n.plane.comparable() {
		args, env = append(args, "--tier=etcd"), nil
	}
	running, cancel := context.WithTimeout(ctx, patience/2)
	defer cancel()
	start := n.rec.now()
	exit, printed, err := n.load.command.execute(running, args, env, nil)
	c := judge.Comparison{Span: n.rec.since(start), Damage: damage}
	if err == nil {
		err = n.readComparison(&c, exit, printed)
	}
	if err != nil {
		c.Verdict, c.Message = "", err.Error()
	}
	// A member that fell far enough behind while it was down has been repaired by a snapshot.
	for _, m := range n.etcd.Members() {
		if m.Name == damage.Member {
			if received, err := receivedSnapshot(ctx, m); received || err != nil {
				c.Damage = judge.Damage{}
			}
		}
	}
	if ctx.Err() == nil {
		note(n.rec, &n.rec.history.Comparisons, c)
	}
}

// compareMeanwhile starts a comparison that the next fault falls into, or follows closely.
func (n *injector) compareMeanwhile(ctx context.Context) {
	delay := time.Duration(n.random.IntN(300)) * time.Millisecond
	n.comparing.Go(func() {
		if link.Sleep(ctx, delay) == nil {
			n.compare(ctx, judge.Damage{})
		}
	})
}

func (n *injector) readComparison(c *judge.Comparison, exit int, printed []byte) error {
	var report struct {
		Verdict     judge.Verdict `json:"verdict"`
		Message     string        `json:"message"`
		Scopes      []tierAnswer  `json:"scopes"`
		Differences []struct {
			Key string `json:"key"`
		} `json:"differences"`
	}
	if err := json.Unmarshal(printed, &report); err != nil {
		return err
	}
	if (exit == 0) != (report.Verdict == judge.Equal) || exit != signals[report.Verdict].exit {
		return fmt.Errorf("exit %d with the verdict %q: %s", exit, report.Verdict, report.Message)
	}
	c.Verdict, c.Message = report.Verdict, report.Message
	for _, scope := range report.Scopes {
		c.Blamed = append(c.Blamed, n.inState(scope, string(judge.Diverged))...)
	}
	for _, d := range report.Differences {
		c.Keys = append(c.Keys, d.Key)
	}
	return nil
}
