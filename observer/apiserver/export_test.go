package apiserver

import (
	"context"
	"time"
)

// SweepCanaries deletes those made before a time, which no test can wait for.
func (t *Tier) SweepCanaries(ctx context.Context, namespace string, before time.Time) {
	t.sweep(ctx, namespace, before)
}

// Watches counts all that is watched, within one namespace too.
func (t *Tier) Watches() int { return t.pool.Len() }
