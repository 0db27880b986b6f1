package proof

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	// AuditEvery is how often a cache is audited while somebody counts on it.
	AuditEvery = 500 * time.Millisecond
	// LongestAuditHold bounds how long an audit holds: an etcd that does not answer may be in the middle of a restore.
	LongestAuditHold = 2 * time.Second
	// Within that bound, it holds until the next is auditGrace late.
	auditGrace   = 250 * time.Millisecond
	auditTimeout = 5 * time.Second
)

// Audit is a routine one. Its failure shows as the lack of a fresh audit.
func (c *Cache) Audit(ctx context.Context, cursor Cursor) {
	ctx, cancel := context.WithTimeout(ctx, auditTimeout)
	defer cancel()
	_ = c.audit(ctx, cursor, cursor.Position())
}

// audit keeps Audited and Ahead up to date.
func (c *Cache) audit(ctx context.Context, cursor Cursor, position versioner.Version) error {
	start := time.Now()
	err := c.Link.Audit(ctx, c.Scope, max(position, c.Covers.Version(), 1))
	if err == nil {
		if c.Audited.Passed() {
			c.Doubt(cursor.Position())
		}
		// Over a slow link the next takes as long as this one did.
		holds := min(max(AuditEvery, time.Since(start))+auditGrace, LongestAuditHold)
		c.Audited.Extend(holds)
		c.host.EtcdAnswers.Extend(holds)
	} else if errors.Is(err, wire.ErrAhead) {
		c.MarkAhead()
	}
	return err
}

// Confirm shows that, as of now, the cache has not gone back and is not ahead of etcd.
func (c *Cache) Confirm(ctx context.Context, cursor Cursor) error {
	_, err := c.confirmations.Do(ctx, c.life, struct{}{}, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, c.confirm(ctx, cursor)
	})
	return err
}

func (c *Cache) confirm(ctx context.Context, cursor Cursor) error {
	before := cursor.Position()
	// Unless the cache has moved on, this audit is the one that is needed.
	auditCtx, cancel := context.WithCancel(ctx)
	audited := make(chan error, 1)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() { audited <- c.audit(auditCtx, cursor, before) })
	position, err := c.Link.Position(ctx, c.Scope, 0)
	if err != nil {
		return err
	}
	if position == before || position < before && c.Link.Untied {
		cursor.Saw(position)
		return <-audited
	}
	if position < before {
		err := &feed.Break{Reason: tier.BreakChanged, State: tier.StateBehind, Cause: cause.WentBack(before, position)}
		cursor.End(err)
		return err
	}
	cursor.Saw(position)
	return c.audit(ctx, cursor, position)
}
