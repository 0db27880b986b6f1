package sandbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rvobserver/rvobserver/internal/sandbox/link"
)

const (
	pollInterval   = 20 * time.Millisecond
	attemptTimeout = 5 * time.Second
	// patience ends a wait whose context has no earlier deadline.
	patience = 2 * time.Minute
	probeKey = "sandbox-probe"
)

// A finalError is one that trying again cannot cure.
type finalError struct{ error }

// retry repeats attempt until it succeeds, fails for good or runs out of time.
func retry(ctx context.Context, what string, attempt func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		once, cancel := context.WithTimeout(ctx, attemptTimeout)
		err := attempt(once)
		cancel()
		if err == nil {
			return nil
		}
		if final, ok := errors.AsType[finalError](err); ok {
			return fmt.Errorf("%s: %w", what, final.error)
		}
		if stopped := link.Sleep(ctx, pollInterval); stopped != nil {
			return fmt.Errorf("%s: %w; last attempt: %w", what, stopped, err)
		}
	}
}

// Status asks the member about itself.
func (m *Member) Status(ctx context.Context) (*clientv3.StatusResponse, error) {
	return m.maintenance().Status(ctx, m.ClientURL)
}

// maintenance uses the member's open connection. The client's own dials anew for each call.
func (m *Member) maintenance() clientv3.Maintenance {
	client := m.Client()
	return clientv3.NewMaintenanceFromMaintenanceClient(clientv3.RetryMaintenanceClient(client, client.ActiveConnection()), client)
}

// Revision is the revision at which the member serves local reads.
func (m *Member) Revision(ctx context.Context) (int64, error) {
	response, err := m.Client().Get(ctx, probeKey, clientv3.WithSerializable())
	if err != nil {
		return 0, err
	}
	return response.Header.Revision, nil
}

// WaitRevision waits until local reads on the member have reached revision.
func (m *Member) WaitRevision(ctx context.Context, revision int64) error {
	return retry(ctx, fmt.Sprintf("wait for %s to reach %d", m.Name, revision), func(ctx context.Context) error {
		at, err := m.Revision(ctx)
		if err == nil && at < revision {
			return fmt.Errorf("it is at %d", at)
		}
		return err
	})
}

// WaitHealthy waits until the member has applied all that was written before the call.
func (m *Member) WaitHealthy(ctx context.Context) error {
	s := m.current()
	if s == nil {
		return fmt.Errorf("wait for %s: it is stopped", m.Name)
	}
	ctx, cancel := context.WithCancel(ctx)
	result := make(chan error)
	go func() { result <- retry(ctx, "wait for "+m.Name, m.caughtUp) }()
	select {
	case err := <-result:
		cancel()
		return err
	case <-s.Exited():
		cancel()
		return errors.Join(<-result, fmt.Errorf("%s: it exited; its log ends:\n%s", m.Name, m.logTail()))
	}
}

func (m *Member) caughtUp(ctx context.Context) error {
	if m.learner.Load() {
		return m.learnerCaughtUp(ctx)
	}
	// With auth on, a refusal also proves health: etcd catches up before it checks the user.
	_, err := m.anonymous.Get(ctx, probeKey)
	if errors.Is(err, rpctypes.ErrUserEmpty) {
		return nil
	}
	return err
}

// learnerCaughtUp compares log positions, as a learner refuses linearizable reads.
func (m *Member) learnerCaughtUp(ctx context.Context) error {
	leader, err := m.cluster.Leader(ctx)
	if err != nil {
		return err
	}
	goal, err := leader.Status(ctx)
	if err != nil {
		return err
	}
	return retry(ctx, "follow "+leader.Name, func(ctx context.Context) error {
		if _, err := m.Revision(ctx); err != nil && refused(err) && m.cluster.passwords.Load() {
			return errors.Join(err, m.borrowToken(ctx, leader))
		}
		status, err := m.Status(ctx)
		if err == nil && status.RaftAppliedIndex < goal.RaftIndex {
			return fmt.Errorf("it has applied %d of %d entries", status.RaftAppliedIndex, goal.RaftIndex)
		}
		return err
	})
}
