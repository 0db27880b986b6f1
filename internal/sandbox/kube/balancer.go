package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox/child"
	"github.com/rvobserver/rvobserver/internal/sandbox/port"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
)

// BalancerOptions describe a balancer. The zero value passes each TCP connection to a replica picked at random.
type BalancerOptions struct {
	// Addr is where it listens. The default is a free port on loopback.
	Addr string
	// PerRequest has it end TLS, and pick a replica for each request.
	PerRequest bool
}

// A Balancer is a real haproxy before all the replicas. It checks no health, but tries another replica if one refuses.
type Balancer struct {
	// Addr is the host:port, and URL the same with https.
	Addr, URL string

	cluster *Cluster
	dir     string
}

// StartBalancer runs one until the cluster is closed. Without haproxy, the error wraps tools.ErrMissing.
func (c *Cluster) StartBalancer(ctx context.Context, options BalancerOptions) (*Balancer, error) {
	program, err := tools.Find("haproxy")
	if err != nil {
		return nil, err
	}
	if options.Addr == "" {
		reserved, err := port.Reserve()
		if err != nil {
			return nil, err
		}
		c.undo = append(c.undo, reserved.Release)
		options.Addr = reserved.Addr
	}
	b := &Balancer{Addr: options.Addr, URL: "https://" + options.Addr, cluster: c}
	if b.dir, err = os.MkdirTemp(c.dir, "balancer"); err != nil {
		return nil, err
	}
	if err := b.writeFiles(options.PerRequest); err != nil {
		return nil, err
	}
	process, err := child.Start(b.file("log"), program, "-db", "-f", b.file("config"))
	if err != nil {
		return nil, err
	}
	c.undo = append(c.undo, process.Kill)
	for b.command(ctx, "set timeout cli 10") != nil {
		select {
		case <-process.Exited():
			log, _ := os.ReadFile(b.file("log")) // Without it, the error says less.
			return nil, fmt.Errorf("haproxy did not start: %s", log)
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(20 * time.Millisecond):
		}
	}
	return b, nil
}

func (b *Balancer) file(name string) string { return filepath.Join(b.dir, name) }

func (b *Balancer) writeFiles(perRequest bool) error {
	c := b.cluster
	mode, bind, server := "tcp", "", ""
	if perRequest {
		mode, bind, server = "http", " ssl crt "+b.file("serving.pem")+" alpn h2,http/1.1", " ssl verify none alpn h2"
	}
	var config strings.Builder
	fmt.Fprintf(&config, "global\n maxconn 400\n nbthread 1\n stats socket %s level admin\n", b.file("socket"))
	fmt.Fprintf(&config, "listen api\n mode %s\n bind %s%s\n balance random(1)\n option redispatch 1\n", mode, b.Addr, bind)
	config.WriteString(" timeout connect 5s\n timeout client 1h\n timeout server 1h\n")
	for i, r := range c.Replicas {
		fmt.Fprintf(&config, " server replica%d %s weight 256%s\n", i, r.Addr, server)
	}
	_, number, _ := net.SplitHostPort(c.Replicas[0].Addr)
	for i := len(c.Replicas); i < len(c.options.Hosts); i++ {
		fmt.Fprintf(&config, " server replica%d %s:%s weight 256%s disabled\n", i, c.options.Hosts[i], number, server)
	}
	cert, certErr := os.ReadFile(c.serving.CertFile)
	key, keyErr := os.ReadFile(c.serving.KeyFile)
	errs := []error{
		certErr, keyErr,
		os.WriteFile(b.file("serving.pem"), slices.Concat(cert, key), 0o600),
		os.WriteFile(b.file("config"), []byte(config.String()), 0o600),
	}
	for user := range c.tokens {
		errs = append(errs, c.WriteKubeconfig(b.Kubeconfig(user), b.URL, user))
	}
	return errors.Join(errs...)
}

// Kubeconfig returns the path of a kubeconfig file whose server is the balancer.
func (b *Balancer) Kubeconfig(user User) string { return b.file(string(user) + ".kubeconfig") }

// TakeOut gives a replica no more connections. Those that it has go on.
func (b *Balancer) TakeOut(ctx context.Context, r *Replica) error {
	return b.command(ctx, "disable server "+b.nameOf(r))
}

// PutBack ends TakeOut. A replica that is added on a spare host begins as taken out.
func (b *Balancer) PutBack(ctx context.Context, r *Replica) error {
	return b.command(ctx, "enable server "+b.nameOf(r))
}

// Disconnect ends the connections to a replica.
func (b *Balancer) Disconnect(ctx context.Context, r *Replica) error {
	return b.command(ctx, "shutdown sessions server "+b.nameOf(r))
}

func (b *Balancer) nameOf(r *Replica) string {
	return fmt.Sprint("api/replica", slices.Index(b.cluster.Replicas, r))
}

// command runs one that prints nothing unless it fails.
func (b *Balancer) command(ctx context.Context, line string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", b.file("socket"))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if _, err := fmt.Fprintln(conn, line); err != nil {
		return err
	}
	reply, err := io.ReadAll(conn)
	if complaint := strings.TrimSpace(string(reply)); complaint != "" {
		return fmt.Errorf("haproxy: %s: %s", line, complaint)
	}
	return err
}
