package apiserver

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

const (
	canaryPrefix = "rvobserver-canary-"
	canaryLabel  = "rvobserver.io/canary"
	// A canary this old was left by a process that died. Those of running instances are younger.
	canaryAbandoned = 10 * time.Minute
)

// Canary creates a Lease with a name of its own in the namespace, and returns the claim
// of that write. tidy deletes it, and now and then any that a dead process left behind.
func (t *Tier) Canary(ctx context.Context, namespace string) (claim tier.Claim, tidy func(context.Context), err error) {
	if len(validation.IsDNS1123Label(namespace)) > 0 {
		return claim, nil, tier.Invalidf("canary-namespace", "%.80q is not a namespace: want a name such as default", namespace)
	}
	name := canaryPrefix + strings.ToLower(rand.Text())
	made, err := replicas.Retry(ctx, t.replicas, func(c *wire.Conn, ctx context.Context) (wire.Metadata, error) {
		return c.CreateLease(ctx, namespace, name, canaryLabel)
	})
	if err != nil {
		return claim, nil, fmt.Errorf("cannot create the canary Lease: %w", err)
	}
	claim = tier.Claim{
		Version: made.Version, Resource: wire.Leases(namespace).String(), Namespace: namespace, Name: name, UID: made.UID,
	}
	return claim, func(ctx context.Context) {
		t.deleteLease(ctx, namespace, name)
		if t.sweeps.Allow() {
			t.sweep(ctx, namespace, made.Created.Add(-canaryAbandoned))
		}
	}, nil
}

// deleteLease leaves what it cannot delete to a later sweep.
func (t *Tier) deleteLease(ctx context.Context, namespace, name string) {
	_, _ = replicas.AskAny(ctx, t.replicas, func(c *wire.Conn, ctx context.Context) (struct{}, error) {
		return struct{}{}, c.DeleteLease(ctx, namespace, name)
	})
}

// sweep goes by the cluster's clock, so that ours cannot be wrong about another instance's canary.
func (t *Tier) sweep(ctx context.Context, namespace string, before time.Time) {
	leases, _ := replicas.AskAny(ctx, t.replicas, func(c *wire.Conn, ctx context.Context) ([]wire.Metadata, error) {
		return c.ListLeases(ctx, namespace, canaryLabel)
	})
	for _, m := range leases {
		if m.Created.Before(before) && strings.HasPrefix(m.Name, canaryPrefix) {
			t.deleteLease(ctx, namespace, m.Name)
		}
	}
}
