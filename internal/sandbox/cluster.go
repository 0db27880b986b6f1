package sandbox

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/rvobserver/rvobserver/internal/sandbox/certs"
)

// A Cluster is a running etcd cluster. Reads, writes and faults may run concurrently;
// change the membership, or restore, from one goroutine at a time.
type Cluster struct {
	// ID is the cluster id.
	ID uint64
	// Dir holds the data, logs and certificates. Close removes it.
	Dir string
	// CA signed every certificate. It is nil without Options.TLS.
	CA *certs.CA
	// Root may do anything. Limited may read and write under LimitedPrefix, if Options.Auth is set.
	Root, Limited User

	options    Options
	serverCert certs.Pair
	passwords  atomic.Bool            // whether clients must log in
	writer     atomic.Pointer[Member] // the leader last seen

	mu         sync.Mutex
	allMembers []*Member // removed members too, as Close must stop them
	cleanups   []func()
}

// Start returns once every member is healthy. The context limits the start alone. Call Close.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	if err := options.validate(); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(options.Dir, "etcd-sandbox-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{Dir: dir, options: options}
	if err := c.bootstrap(ctx); err != nil {
		c.Close()
		return nil, fmt.Errorf("start an etcd cluster: %w", err)
	}
	return c, nil
}

func (c *Cluster) bootstrap(ctx context.Context) error {
	if err := c.makeUsers(); err != nil {
		return err
	}
	for range c.options.size() {
		m, err := c.newMember()
		if err != nil {
			return err
		}
		c.register(m)
	}
	if err := c.StartAll(ctx); err != nil {
		return err
	}
	if err := c.learnID(ctx); err != nil || !c.options.Auth {
		return err
	}
	return c.enableAuth(ctx)
}

func (c *Cluster) learnID(ctx context.Context) error {
	status, err := c.Member(0).Status(ctx)
	if err == nil && status.Header.ClusterId != c.ID {
		c.ID = status.Header.ClusterId
	}
	return err
}

func (c *Cluster) register(m *Member) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.allMembers = append(c.allMembers, m)
}

// Close stops everything that the cluster started and removes its files.
func (c *Cluster) Close() {
	c.mu.Lock()
	allMembers, cleanups := c.allMembers, c.cleanups
	c.cleanups = nil
	c.mu.Unlock()

	var kills sync.WaitGroup
	for _, m := range allMembers {
		kills.Go(m.Kill)
	}
	kills.Wait()
	for _, cleanup := range slices.Backward(cleanups) {
		cleanup()
	}
	_ = os.RemoveAll(c.Dir)
}

func (c *Cluster) onClose(cleanup func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cleanups = append(c.cleanups, cleanup)
}

// Members lists the membership in order of creation, whether running or not.
func (c *Cluster) Members() []*Member {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.allMembers), func(m *Member) bool { return m.removed.Load() })
}

// Member is Members()[i].
func (c *Cluster) Member(i int) *Member { return c.Members()[i] }

// Endpoints lists the client URLs of Members.
func (c *Cluster) Endpoints() []string { return clientURLs(c.Members()) }

func clientURLs(members []*Member) []string {
	var urls []string
	for _, m := range members {
		urls = append(urls, m.ClientURL)
	}
	return urls
}

// StartAll starts every stopped member at once, which is the way back from a lost quorum.
func (c *Cluster) StartAll(ctx context.Context) error {
	starts, ctx := errgroup.WithContext(ctx)
	for _, m := range c.Members() {
		if !m.Running() {
			starts.Go(func() error { return m.Start(ctx) })
		}
	}
	return starts.Wait()
}

// Heal ends every pause and peer fault, starts the stopped members and waits for health.
func (c *Cluster) Heal(ctx context.Context) error {
	for _, m := range c.Members() {
		m.Resume()
		m.Release()
	}
	if err := c.StartAll(ctx); err != nil {
		return err
	}
	return c.WaitHealthy(ctx)
}

// WaitHealthy waits until every running member that is not held, frozen or paused has
// applied all that was written before the call.
func (c *Cluster) WaitHealthy(ctx context.Context) error {
	for _, m := range c.Members() {
		if m.faultless() {
			if err := m.WaitHealthy(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// initialCluster is the membership in the form of etcd's flag.
func (c *Cluster) initialCluster() string {
	var peers []string
	for _, m := range c.Members() {
		peers = append(peers, m.Name+"="+m.peerURL)
	}
	return strings.Join(peers, ",")
}
