package httpapi

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/mux"
	"go.uber.org/zap"
	"k8s.io/client-go/rest"

	"github.com/rvobserver/rvobserver/httpapi/internal/access"
	"github.com/rvobserver/rvobserver/httpapi/internal/conns"
	"github.com/rvobserver/rvobserver/httpapi/internal/fair"
)

const (
	headerTimeout = 10 * time.Second
	// transferTimeout is how long a client may take to send its request, and again to read the answer.
	transferTimeout = 30 * time.Second
	idleTimeout     = 2 * time.Minute
	maxHeaderBytes  = 32 << 10
	// flushTimeout, and flushEach for every question, is the time allowed for sending the answers to those that a shutdown cancelled.
	flushTimeout, flushEach = 2 * time.Second, time.Millisecond
)

var errShutdown = errors.New("the service shut down before the verdict was settled; ask again")

// Server is the HTTP service. It serves once.
type Server struct {
	cfg    Config
	access *access.Control
	router *mux.Router

	conns      *conns.Listener
	waiting    *fair.Budget
	bodies     *bodies
	coalescer  coalescer
	failureLog *throttledLog // failed checks
	errorLog   *throttledLog // refused requests and failed connections

	// localOnly is set when the service listens on loopback without authentication.
	localOnly       bool
	ready, draining atomic.Bool
	// inFlight counts the unanswered questions that came before the drain began. Later ones do not prolong it.
	inFlight atomic.Int64
}

// New checks cfg and reads the files that it names. It starts nothing.
func New(cfg Config) (*Server, error) {
	cfg = cfg.withDefaults()
	control, err := access.New(access.Config{
		CertFile: cfg.Auth.TLSCertFile, KeyFile: cfg.Auth.TLSKeyFile,
		ClientCAFile: cfg.Auth.ClientCAFile, TokenFile: cfg.Auth.TokenFile, Delegate: cfg.Auth.Delegate,
	})
	if err := errors.Join(cfg.validate(), err); err != nil {
		return nil, err
	}
	s := &Server{
		cfg: cfg, access: control,
		waiting: fair.New(int64(cfg.MaxWaiting)), bodies: newBodies(), coalescer: coalescer{leaders: map[questionKey]*leader{}},
		failureLog: newThrottledLog(cfg.Logger), errorLog: newThrottledLog(cfg.Logger),
	}
	s.router = s.routes()

	host, _, err := net.SplitHostPort(cfg.Listen)
	switch {
	case err != nil:
		return nil, fmt.Errorf("--listen: %q is not an address: want host:port, such as %s", cfg.Listen, DefaultListen)
	case control.Authenticates() && cfg.Auth.AllowAnonymous:
		return nil, errors.New("--allow-anonymous contradicts --client-ca-file, --token-auth-file and --delegate-auth: give one or the other")
	}
	if err := errors.Join(s.mayListen(host, cfg.Listen), cfg.Auth.mayDelegate()); err != nil {
		return nil, err
	}
	return s, nil
}

const unlessEncrypted = "or, if a mesh or proxy encrypts them, --allow-plaintext"

func (s *Server) mayListen(host, address string) error {
	switch {
	case isLoopback(host):
	case !s.access.Authenticates() && !s.cfg.Auth.AllowAnonymous:
		return fmt.Errorf("--listen: %s is not a loopback address, so it needs authentication "+
			"(--token-auth-file, --client-ca-file or --delegate-auth) or --allow-anonymous", address)
	case s.access.TakesTokens() && s.access.TLS() == nil && !s.cfg.Auth.AllowPlaintext:
		return fmt.Errorf("--listen: %s is not a loopback address, so tokens would come in the clear: "+
			"give --tls-cert-file and --tls-private-key-file %s", address, unlessEncrypted)
	}
	return nil
}

// mayDelegate refuses a kube-apiserver that would get the callers' tokens in the clear, inside their reviews.
func (a Auth) mayDelegate() error {
	if a.Delegate == nil || a.AllowPlaintext {
		return nil
	}
	server, _, err := rest.DefaultServerUrlFor(a.Delegate)
	if err == nil && server.Scheme == "http" && !isLoopback(server.Hostname()) {
		return fmt.Errorf("--delegate-auth: callers' tokens would go to %s in the clear: "+
			"give a kubeconfig with an https server %s", server.Host, unlessEncrypted)
	}
	return err
}

// Listen opens Config.Listen, for Serve.
func (s *Server) Listen() (net.Listener, error) {
	listener, err := net.Listen("tcp", s.cfg.Listen)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	return listener, nil
}

// URL is where a Server that serves on listener is found.
func (s *Server) URL(listener net.Listener) string {
	if s.access.TLS() != nil {
		return "https://" + listener.Addr().String()
	}
	return "http://" + listener.Addr().String()
}

// Serve answers on listener, which it closes, until ctx ends. Then /readyz fails and waiting
// questions get ShutdownTimeout to finish, so keep the clusters running until Serve has
// returned. After a shutdown the error is nil.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	s.conns = conns.New(listener, conns.FileLimit())
	defer s.conns.Close()
	host, _, _ := net.SplitHostPort(listener.Addr().String())
	if err := s.mayListen(host, listener.Addr().String()); err != nil {
		return err
	}
	s.localOnly = isLoopback(host) && !s.access.Authenticates()

	var running sync.WaitGroup
	defer running.Wait()
	requests, cancelRequests := context.WithCancelCause(context.Background())
	defer cancelRequests(errShutdown)
	running.Go(func() { s.access.Run(requests, s.cfg.Logger) })

	server := &http.Server{
		Handler:           http.HandlerFunc(s.serveHTTP),
		TLSConfig:         s.access.TLS(),
		BaseContext:       func(net.Listener) context.Context { return requests },
		ErrorLog:          s.errorLog.std(),
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       transferTimeout, // ends with the body, so it does not cut a wait short
		WriteTimeout:      transferTimeout + s.cfg.MaxTimeout + transferTimeout,
		IdleTimeout:       idleTimeout,
		ConnState: func(conn net.Conn, state http.ConnState) {
			s.conns.Track(conn, state)
			switch state {
			case http.StateNew:
				running.Add(1)
			case http.StateClosed:
				running.Done()
			}
		},
	}
	defer server.Close()
	failed := make(chan error, 1)
	running.Go(func() {
		if server.TLSConfig != nil {
			failed <- server.ServeTLS(s.conns, "", "")
		} else {
			failed <- server.Serve(s.conns)
		}
	})
	select {
	case err := <-failed:
		return fmt.Errorf("serving on %s: %w", listener.Addr(), err)
	case <-ctx.Done():
		s.drain(server, func() { cancelRequests(errShutdown) })
		return nil
	}
}

// drain goes on serving while earlier questions wait, so that a load balancer sees /readyz
// fail and a caller who has not heard yet still gets an answer.
func (s *Server) drain(server *http.Server, cancelRequests func()) {
	s.draining.Store(true)
	s.cfg.Logger.Info("draining", zap.Int64("waiting", s.waiting.Used()), zap.Duration("timeout", s.cfg.ShutdownTimeout))
	defer time.AfterFunc(s.cfg.ShutdownTimeout, cancelRequests).Stop()
	ctx, cancel := context.WithTimeout(context.Background(), s.cfg.ShutdownTimeout+flushTimeout+time.Duration(s.inFlight.Load())*flushEach)
	defer cancel()

	await := func(done func() bool) {
		for !done() && ctx.Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
	}
	await(func() bool { return s.inFlight.Load() == 0 })
	// Shutdown drops a request that it has read and not begun, so it comes only when none is on its way.
	_ = s.conns.Close()
	await(s.conns.Quiet)
	if err := server.Shutdown(ctx); err != nil {
		s.cfg.Logger.Warn("closing the connections of clients that were too slow")
	}
}
