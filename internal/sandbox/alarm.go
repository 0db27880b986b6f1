package sandbox

import (
	"context"
	"errors"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

const fillerKey = "sandbox-filler"

// The alarms of etcd.
const (
	NoSpace = pb.AlarmType_NOSPACE
	Corrupt = pb.AlarmType_CORRUPT
)

// RaiseAlarm raises one in a member's name without its cause, and waits until every member without a fault has it.
// The cluster then refuses puts.
func (c *Cluster) RaiseAlarm(ctx context.Context, m *Member, alarm pb.AlarmType) error {
	err := c.onLeader(ctx, "raise "+alarm.String(), func(ctx context.Context, leader *clientv3.Client) error {
		_, err := clientv3.RetryMaintenanceClient(leader, leader.ActiveConnection()).Alarm(ctx,
			&pb.AlarmRequest{Action: pb.AlarmRequest_ACTIVATE, Alarm: alarm, MemberID: m.ID})
		return err
	})
	if err != nil {
		return err
	}
	for _, voter := range c.faultlessVoters() {
		if err := retry(ctx, "show the alarm on "+voter.Name, voter.hasAlarm); err != nil {
			return err
		}
	}
	return nil
}

func (m *Member) hasAlarm(ctx context.Context) error {
	status, err := m.Status(ctx)
	if err == nil && !strings.Contains(strings.Join(status.Errors, " "), "alarm:") {
		return errors.New("it has none")
	}
	return err
}

// FillQuota writes until etcd itself raises NOSPACE. It needs Options.QuotaBytes; 1 MiB is quick.
func (c *Cluster) FillQuota(ctx context.Context) error {
	if c.options.QuotaBytes <= 0 {
		return errors.New("filling the quota needs Options.QuotaBytes")
	}
	filler := strings.Repeat("x", int(min(c.options.QuotaBytes/4, 1<<20)))
	return retry(ctx, "fill the quota", func(ctx context.Context) error {
		if _, err := c.Put(ctx, fillerKey, filler); !errors.Is(err, rpctypes.ErrNoSpace) {
			return errors.Join(err, errors.New("there is still room"))
		}
		return c.WaitHealthy(ctx)
	})
}

// DisarmAlarms clears every alarm. After FillQuota it first frees the space, which compacts all history.
func (c *Cluster) DisarmAlarms(ctx context.Context) error {
	if err := c.dropFiller(ctx); err != nil {
		return err
	}
	err := c.onLeader(ctx, "disarm the alarms", func(ctx context.Context, leader *clientv3.Client) error {
		_, err := leader.AlarmDisarm(ctx, &clientv3.AlarmMember{})
		return err
	})
	if err != nil {
		return err
	}
	return c.WaitHealthy(ctx)
}

func (c *Cluster) dropFiller(ctx context.Context) error {
	if c.options.QuotaBytes <= 0 {
		return nil
	}
	var deleted *clientv3.DeleteResponse
	err := c.onLeader(ctx, "free space", func(ctx context.Context, leader *clientv3.Client) (err error) {
		deleted, err = leader.Delete(ctx, fillerKey)
		return err
	})
	if err != nil || deleted.Deleted == 0 {
		return err
	}
	if err := c.Compact(ctx, deleted.Header.Revision); err != nil {
		return err
	}
	// Only the leader is known to have finished compacting, so a follower may need a second go.
	for _, m := range c.faultlessVoters() {
		if err := retry(ctx, "shrink "+m.Name, m.shrink); err != nil {
			return err
		}
	}
	return nil
}

func (m *Member) shrink(ctx context.Context) error {
	if err := m.Defragment(ctx); err != nil {
		return err
	}
	status, err := m.Status(ctx)
	if err == nil && status.DbSize >= m.cluster.options.QuotaBytes*3/4 {
		return errors.New("its database still takes most of the quota")
	}
	return err
}
