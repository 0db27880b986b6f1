package sandbox

import (
	"context"
	"errors"
	"slices"
)

// Leader waits until a member that is not stopped, held, frozen or paused leads, and returns it.
func (c *Cluster) Leader(ctx context.Context) (*Member, error) {
	var leader *Member
	err := retry(ctx, "find the leader", func(ctx context.Context) error {
		failures := errors.New("no reachable member leads")
		for _, m := range c.faultlessVoters() {
			status, err := m.Status(ctx)
			if err == nil && status.Leader == m.ID {
				leader = m
				c.writer.Store(m)
				return nil
			}
			failures = errors.Join(failures, err)
		}
		return failures
	})
	return leader, err
}

// Followers lists the voters, other than the leader, that are not stopped, held, frozen or paused.
func (c *Cluster) Followers(ctx context.Context) ([]*Member, error) {
	leader, err := c.Leader(ctx)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(c.faultlessVoters(), func(m *Member) bool { return m == leader }), nil
}

// Follower is the first of Followers.
func (c *Cluster) Follower(ctx context.Context) (*Member, error) {
	followers, err := c.Followers(ctx)
	if err != nil {
		return nil, err
	}
	if len(followers) == 0 {
		return nil, errors.New("the cluster has no follower without a fault")
	}
	return followers[0], nil
}

// MoveLeader makes the given voter the leader.
func (c *Cluster) MoveLeader(ctx context.Context, to *Member) error {
	return retry(ctx, "move the leader to "+to.Name, func(ctx context.Context) error {
		leader, err := c.Leader(ctx)
		if err != nil || leader == to {
			return err
		}
		_, err = leader.Client().MoveLeader(ctx, to.ID)
		return errors.Join(err, errors.New(leader.Name+" led when last asked"))
	})
}

func (c *Cluster) faultlessVoters() []*Member {
	return slices.DeleteFunc(c.Members(), func(m *Member) bool { return !m.faultless() || m.learner.Load() })
}
