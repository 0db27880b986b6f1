package httpapi

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/mux"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"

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
	// A shutdown allows flushTimeout, plus flushEach a question, for answering the questions that it cancelled.
	flushTimeout, flushEach = 2 * time.Second, time.Millisecond
)

var errShutdown = errors.New("the service shut down before the verdict was settled; ask again")

// Server is the HTTP service. It serves once.
type Server struct {
	cfg    Config
	access *access.Control
	router *mux.Router
	// tooManyWaiting is the refusal at --max-waiting.
	tooManyWaiting *refusal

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
	control, err := access.New(cfg.Auth, func() []*url.URL { return cfg.State().currentReplicas() })
	if err != nil {
		return nil, err
	}
	if err := control.MayListen(cfg.Listen); err != nil {
		return nil, err
	}
	s := &Server{
		cfg: cfg, access: control,
		waiting: fair.New(int64(cfg.MaxWaiting)), bodies: newBodies(), coalescer: coalescer{leaders: map[questionKey]*leader{}},
		failureLog: newThrottledLog(cfg.Logger), errorLog: newThrottledLog(cfg.Logger),
	}
	s.tooManyWaiting = refusef(http.StatusTooManyRequests, "too many questions are waiting: "+
		"the limit is %d (--max-waiting), and this caller has its share; ask again", cfg.MaxWaiting)
	s.router = s.routes()
	return s, nil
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
	// The listener's own address counts: a name in Config.Listen may have resolved to anything.
	if err := s.access.MayListen(listener.Addr().String()); err != nil {
		return err
	}
	host, _, _ := net.SplitHostPort(listener.Addr().String())
	s.localOnly = access.IsLoopback(host) && !s.access.Authenticates()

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
	flushing := flushTimeout + time.Duration(s.inFlight.Load())*flushEach
	ctx, cancel := context.WithTimeout(context.Background(), s.cfg.ShutdownTimeout+flushing)
	defer cancel()

	// If ctx ends first, Shutdown says so.
	await := func(done func() bool) {
		_ = wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) {
			return done(), nil
		})
	}
	await(func() bool { return s.inFlight.Load() == 0 })
	// Shutdown drops a request that it has read and not begun, so it comes only when none is on its way.
	_ = s.conns.Close()
	await(s.conns.Quiet)
	if err := server.Shutdown(ctx); err != nil {
		s.cfg.Logger.Warn("closing the connections of clients that were too slow")
	}
}
