package replicas

import (
	"context"
	"errors"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

// usualStreams is kube-apiserver's default for one connection.
const usualStreams = 100

// Dial makes a connection that the caller must close.
func (s *Set) Dial(ctx context.Context, at wire.Address) (*wire.Conn, error) {
	return wire.Dial(ctx, s.cfg.REST, at)
}

// NewUntied returns a host whose connections are tied to no replica: each answer on them may be another's.
// It lasts until the channel is closed, or the group ends.
func (s *Set) NewUntied(at wire.Address, until <-chan struct{}) *Host {
	h := newHost(at, s.cfg.Direct)
	first := true
	h.supply = func(ctx context.Context) error {
		// The connection to the kubeconfig's server is such a one already, and saves a dial.
		if first && s.Seed != nil && s.Seed.Address == at {
			l, err := s.Seed.connect(ctx, 0)
			if first = err != nil; err == nil {
				s.adoptUntied(h, l.Conn)
			}
			return err
		}
		// A sample takes so long that, under --goaway-chance, a busy connection would not last through one.
		return s.dialUntied(ctx, h, true)
	}
	stop := s.cfg.Group.Go(h.run)
	s.cfg.Group.Go(func(ctx context.Context) {
		defer stop()
		select {
		case <-until:
		case <-ctx.Done():
		}
	})
	return h
}

// dialUntied makes a connection that is not verified, since nothing said on it is evidence about one replica.
func (s *Set) dialUntied(ctx context.Context, h *Host, redial bool) error {
	_, err := hedgeDials(ctx, func(ctx context.Context) (*wire.Conn, error) {
		conn, err := s.Dial(ctx, h.Address)
		if err != nil {
			return nil, err
		}
		if redial {
			conn.Redial()
		}
		s.adoptUntied(h, conn)
		return conn, nil
	})
	return err
}

func (s *Set) adoptUntied(h *Host, conn *wire.Conn) {
	l := newLink(conn, nil, usualStreams, s.cfg.Direct)
	l.Untied = true
	close(l.confirmed)
	h.adopt(l)
}

// AskThrough is Ask, also where the host turns out to be a balancer of requests or a front proxy.
func AskThrough[T any](
	ctx context.Context, s *Set, h *Host, call func(*wire.Conn, context.Context) (T, error),
) (T, error) {
	if h.untied.Load() == nil {
		value, err := Ask(ctx, h, call)
		if !isOpaque(err) {
			return value, err
		}
		h.untie.Do(func() { h.untied.Store(s.NewUntied(h.Address, h.stopped)) })
	}
	return Ask(ctx, h.untied.Load(), call)
}

// isOpaque reports whether err shows a host to be one of those.
func isOpaque(err error) bool {
	return err != nil && (errors.Is(err, wire.ErrPerRequest) || wire.Explain(err).Cause == cause.NoHTTP2)
}
