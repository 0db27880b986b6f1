package apiserver

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/hosts"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

// survivorInDoubt says why no replica is sure to be left, if none is. A given address that has never
// said who it is may lead to any of the others. One that refuses connections is taken for dead.
func (t *Tier) survivorInDoubt(view *replicas.View, stopping []string) *cause.Cause {
	if t.replicas.Seed != nil || len(stopping) == 0 {
		return nil // A listed address that has never answered is taken for a replica of its own.
	}
	var nameless []string
	left := map[string]bool{}
	for _, r := range view.Replicas {
		stops := slices.ContainsFunc(stopping, func(name string) bool { return hosts.GoesBy(r.Identity(), name) })
		if r.ID != "" {
			stays, seen := left[r.ID]
			left[r.ID] = !stops && (stays || !seen)
		} else if stops && !errors.Is(r.Fault, syscall.ECONNREFUSED) {
			nameless = append(nameless, r.Name())
		}
	}
	survivors := 0
	for _, stays := range left {
		if stays {
			survivors++
		}
	}
	if survivors == 0 || survivors > len(nameless) {
		return nil
	}
	return cause.MayBeSurvivor(strings.Join(nameless, ", "))
}

// namedAndGone lets a host be named whose replica has stopped, and has no Node to stand for it.
func namedAndGone(view *replicas.View, stopping []string) (members []tier.Member) {
	for _, who := range view.Gone {
		if slices.ContainsFunc(stopping, func(name string) bool { return hosts.GoesBy(who, name) }) {
			members = append(members, placeholder{who, tier.Evidence{State: tier.StateUnreachable}})
		}
	}
	return members
}

// Wiring is part of tier.APIServerBackend. A replica's own word comes first, then its mirror pod, then the settings.
func (t *Tier) Wiring(ctx context.Context, stopping []tier.Identity) (tier.Wiring, error) {
	var own tier.Wiring
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, r := range t.replicas.View().Replicas {
		if r.Fault != nil || slices.ContainsFunc(stopping, r.Identity().SameAddress) {
			continue
		}
		asking.Go(func() {
			var broken <-chan struct{}
			urls, err := replicas.Ask(ctx, r.Host, func(c *wire.Conn, ctx context.Context) ([]string, error) {
				broken = c.Life().Done()
				return c.EtcdServers(ctx)
			})
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				own.Heard, own.Broken = append(own.Heard, r.Identity()), append(own.Broken, broken)
			}
			if len(urls) > 0 {
				own.EtcdServers = append(own.EtcdServers, tier.EtcdServers{Replica: r.Name(), URLs: urls})
			}
		})
	}
	pods, err := replicas.AskAny(ctx, t.replicas, (*wire.Conn).MirrorPods)
	asking.Wait()
	for _, p := range t.Processes(ctx).All {
		told := func(flag tier.EtcdServers) bool { return flag.Replica == p.Name }
		if pods.Lag(p) && !slices.ContainsFunc(own.EtcdServers, told) {
			own.Heard = slices.DeleteFunc(own.Heard, p.SameAddress)
		}
	}
	own.EtcdServers, own.EtcdNodes = slices.Concat(own.EtcdServers, pods.EtcdServers, t.etcdServers), pods.EtcdNodes
	return own, err
}
