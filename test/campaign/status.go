package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/test/campaign/judge"
)

// look reads the service's status until it has these alarms and diverged servers, and records how that went.
func (n *injector) look(ctx context.Context, limit time.Duration, want ...string) {
	look := judge.Look{Span: judge.Span{Start: n.rec.now()}, Limit: limit, Want: want}
	for {
		look.Got = nil
		tiers, err := n.status(ctx)
		if err != nil {
			look.Got = []string{err.Error()}
		}
		for _, tier := range tiers {
			look.Got = slices.Concat(look.Got, tier.Alarms, n.inState(tier, string(judge.Diverged)))
		}
		look.Got, look.End = slices.Compact(slices.Sorted(slices.Values(look.Got))), n.rec.now()
		shown := len(want) > 0 && len(look.Got) > 0 || len(want)+len(look.Got) == 0
		if shown || look.End-look.Start >= limit || link.Sleep(ctx, 100*time.Millisecond) != nil {
			note(n.rec, &n.rec.history.Looks, look)
			return
		}
	}
}

func (n *injector) status(ctx context.Context) ([]tierAnswer, error) {
	var status answer
	_, body, err := get(ctx, n.load.client, n.gateURL+"/v1/status")
	if err == nil {
		err = json.Unmarshal(body, &status)
	}
	if err != nil {
		return nil, fmt.Errorf("the status: %w", err)
	}
	return status.Tiers, nil
}

func (n *injector) inState(tier tierAnswer, state string) (names []string) {
	for _, m := range tier.Members {
		if m.State == state {
			names = append(names, n.plane.ownName(m.Name))
		}
	}
	return names
}
