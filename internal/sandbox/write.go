package sandbox

import (
	"context"
	"errors"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Put writes through the leader and returns the write's revision. It tries again over an
// election, so under faults the value may be written at an earlier revision too.
func (c *Cluster) Put(ctx context.Context, key, value string, options ...clientv3.OpOption) (revision int64, err error) {
	err = c.onLeader(ctx, "put "+key, func(ctx context.Context, leader *clientv3.Client) error {
		response, err := leader.Put(ctx, key, value, options...)
		if err == nil {
			revision = response.Header.Revision
		}
		return err
	})
	return revision, err
}

// Delete deletes through the leader and returns the revision after it, which is the one
// before it if there was nothing to delete.
func (c *Cluster) Delete(ctx context.Context, key string, options ...clientv3.OpOption) (revision int64, err error) {
	err = c.onLeader(ctx, "delete "+key, func(ctx context.Context, leader *clientv3.Client) error {
		response, err := leader.Delete(ctx, key, options...)
		if err == nil {
			revision = response.Header.Revision
		}
		return err
	})
	return revision, err
}

// Compact discards the history before revision, and waits for the members as WaitHealthy does.
func (c *Cluster) Compact(ctx context.Context, revision int64) error {
	err := c.onLeader(ctx, "compact", func(ctx context.Context, leader *clientv3.Client) error {
		_, err := leader.Compact(ctx, revision, clientv3.WithCompactPhysical())
		if errors.Is(err, rpctypes.ErrCompacted) {
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	return c.WaitHealthy(ctx)
}

// Defragment rewrites the member's database, which blocks its reads and writes meanwhile.
func (m *Member) Defragment(ctx context.Context) error {
	_, err := m.maintenance().Defragment(ctx, m.ClientURL)
	return err
}

// onLeader makes a call to the leader, and repeats it while the failure may come from an election.
func (c *Cluster) onLeader(ctx context.Context, what string, call func(context.Context, *clientv3.Client) error) error {
	return retry(ctx, what, func(ctx context.Context) (err error) {
		leader := c.writer.Load()
		if leader == nil || !leader.faultless() {
			if leader, err = c.Leader(ctx); err != nil {
				return err
			}
		}
		if err = call(ctx, leader.Client()); err == nil {
			return nil
		}
		c.writer.Store(nil)
		if ctx.Err() == nil && refused(err) {
			return finalError{err}
		}
		return err
	})
}

// refused reports whether etcd turned a request down on its merits.
func refused(err error) bool {
	code := status.Code(err)
	if known, ok := errors.AsType[rpctypes.EtcdError](err); ok {
		code = known.Code()
	}
	return code != codes.Unavailable && code != codes.Unknown && code != codes.Canceled && code != codes.DeadlineExceeded
}
