package sandbox

import (
	"context"
	"errors"
	"slices"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// AddVoter adds a voter and leaves it unstarted: etcd lists it with no name or client
// URL, and counts it towards the quorum. Member.Start starts it.
func (c *Cluster) AddVoter(ctx context.Context) (*Member, error) { return c.add(ctx, false) }

// AddLearner adds a learner and leaves it unstarted. Member.Start starts it. etcd allows one at a time.
func (c *Cluster) AddLearner(ctx context.Context) (*Member, error) { return c.add(ctx, true) }

func (c *Cluster) add(ctx context.Context, learner bool) (*Member, error) {
	m, err := c.newMember()
	if err != nil {
		return nil, err
	}
	m.joins = true
	m.learner.Store(learner)
	err = c.onLeader(ctx, "add "+m.Name, func(ctx context.Context, leader *clientv3.Client) error {
		add := leader.MemberAdd
		if learner {
			add = leader.MemberAddAsLearner
		}
		added, err := add(ctx, []string{m.peerURL})
		if err == nil {
			m.ID = added.Member.ID
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	c.register(m)
	return m, c.settle(ctx)
}

// Promote makes a running learner a voter, as soon as etcd finds that it has caught up.
func (c *Cluster) Promote(ctx context.Context, m *Member) error {
	err := c.onLeader(ctx, "promote "+m.Name, func(ctx context.Context, leader *clientv3.Client) error {
		_, err := leader.MemberPromote(ctx, m.ID)
		if errors.Is(err, rpctypes.ErrMemberLearnerNotReady) {
			return errors.New("it has not caught up") // no refusal, so that it is tried again
		}
		return err
	})
	if err != nil {
		return err
	}
	m.learner.Store(false)
	if err := m.logIn(ctx); err != nil {
		return err
	}
	return c.settle(ctx)
}

// Update sets a member's peer URL to what it is. Older releases then list a learner as a voter.
func (c *Cluster) Update(ctx context.Context, m *Member) error {
	err := c.onLeader(ctx, "update "+m.Name, func(ctx context.Context, leader *clientv3.Client) error {
		_, err := leader.MemberUpdate(ctx, m.ID, []string{m.peerURL})
		return err
	})
	if err != nil {
		return err
	}
	return c.settle(ctx)
}

// Remove takes a member out of the cluster and stops it. A leader hands over first.
func (c *Cluster) Remove(ctx context.Context, m *Member) error {
	others := slices.DeleteFunc(c.faultlessVoters(), func(other *Member) bool { return other == m })
	if len(others) == 0 {
		return errors.New("remove " + m.Name + ": no other voter is running")
	}
	leader, err := c.Leader(ctx)
	if err == nil && leader == m {
		err = c.MoveLeader(ctx, others[0])
	}
	if err != nil {
		return err
	}
	err = c.onLeader(ctx, "remove "+m.Name, func(ctx context.Context, leader *clientv3.Client) error {
		_, err := leader.MemberRemove(ctx, m.ID)
		return err
	})
	if err != nil {
		return err
	}
	m.removed.Store(true)
	m.Kill()
	return c.settle(ctx)
}

// settle waits until the members know of a change, unless the change cost the quorum.
func (c *Cluster) settle(ctx context.Context) error {
	voters := slices.DeleteFunc(c.Members(), func(m *Member) bool { return m.learner.Load() })
	if 2*len(c.faultlessVoters()) <= len(voters) {
		return nil
	}
	return c.WaitHealthy(ctx)
}
