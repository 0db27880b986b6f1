package sandbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/rvobserver/rvobserver/internal/sandbox/certs"
)

// LimitedPrefix is the only part of the key space that Cluster.Limited may use.
const LimitedPrefix = "/app/"

const bcryptCost = 4 // the lowest, so that logging in is quick

// A User is a way to log in.
type User struct {
	// Name and Password are set with Options.Auth.
	Name, Password string
	// Cert is set with Options.TLS. Its common name is the user's name.
	Cert certs.Pair
}

func (c *Cluster) makeUsers() error {
	if c.options.Auth {
		c.Root = User{Name: "root", Password: "root-password"}
		c.Limited = User{Name: "limited", Password: "limited-password"}
	}
	if !c.options.TLS {
		return nil
	}
	var err error
	if c.CA, err = certs.NewCA(c.Dir); err != nil {
		return err
	}
	for name, pair := range map[string]*certs.Pair{"server": &c.serverCert, "root": &c.Root.Cert, "limited": &c.Limited.Cert} {
		if *pair, err = c.CA.Issue(certs.Request{Name: name}); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) enableAuth(ctx context.Context) error {
	admin := c.Member(0).Client()
	for _, user := range []User{c.Root, c.Limited} {
		_, roleErr := admin.RoleAdd(ctx, user.Name)
		_, userErr := admin.UserAdd(ctx, user.Name, user.Password)
		_, grantErr := admin.UserGrantRole(ctx, user.Name, user.Name)
		if err := errors.Join(roleErr, userErr, grantErr); err != nil {
			return fmt.Errorf("add user %s: %w", user.Name, err)
		}
	}
	_, grantErr := admin.RoleGrantPermission(ctx, c.Limited.Name,
		LimitedPrefix, clientv3.GetPrefixRangeEnd(LimitedPrefix), clientv3.PermissionType(clientv3.PermReadWrite))
	_, enableErr := admin.AuthEnable(ctx)
	if err := errors.Join(grantErr, enableErr, c.WaitHealthy(ctx)); err != nil {
		return fmt.Errorf("enable auth: %w", err)
	}
	c.passwords.Store(!c.options.TLS)
	for _, m := range c.Members() {
		if err := m.logIn(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Client talks to this member alone, as root. The cluster closes it. With passwords, ask
// again after a restart, which forgets tokens.
func (m *Member) Client() *clientv3.Client { return m.client.Load() }

// ClientConfig is for a client of your own that talks to this member alone, as the given user.
func (m *Member) ClientConfig(user User) clientv3.Config {
	return m.cluster.clientConfig(user, m.ClientURL)
}

// logIn gives the member a client with a fresh token. A learner cannot hand one out.
func (m *Member) logIn(ctx context.Context) error {
	if !m.cluster.passwords.Load() || m.learner.Load() {
		return nil
	}
	return retry(ctx, "log in to "+m.Name, func(context.Context) error {
		config := m.ClientConfig(m.cluster.Root)
		config.DialTimeout = attemptTimeout
		return m.redial(config)
	})
}

// borrowToken gives a learner a client with a token from a voter. A 3.5 learner refuses one from 3.4.
func (m *Member) borrowToken(ctx context.Context, voter *Member) error {
	root := m.cluster.Root
	granted, err := voter.anonymous.Authenticate(ctx, root.Name, root.Password)
	if err != nil {
		return err
	}
	config := m.ClientConfig(User{})
	config.Token = granted.Token
	return m.redial(config)
}

func (m *Member) redial(config clientv3.Config) error {
	client, err := m.cluster.dial(config)
	if err == nil {
		m.client.Store(client)
	}
	return err
}

func (c *Cluster) clientConfig(user User, endpoints ...string) clientv3.Config {
	config := clientv3.Config{
		Endpoints: endpoints,
		Logger:    zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithNoProxy(), grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: pollInterval, Multiplier: 1.5, MaxDelay: 100 * time.Millisecond},
			MinConnectTimeout: 20 * time.Second,
		})},
	}
	if c.options.TLS {
		config.TLS = c.CA.ClientConfig(user.Cert)
	} else {
		config.Username, config.Password = user.Name, user.Password
	}
	return config
}

// dial makes a client that lasts until the cluster closes.
func (c *Cluster) dial(config clientv3.Config) (*clientv3.Client, error) {
	client, err := clientv3.New(config)
	if err == nil {
		c.onClose(func() { _ = client.Close() })
	}
	return client, err
}
