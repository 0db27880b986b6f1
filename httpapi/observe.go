package httpapi

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"
	k8srequest "k8s.io/apiserver/pkg/endpoints/request"

	"github.com/rvobserver/rvobserver/httpapi/internal/fair"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/elapsed"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/internal/input"
	"github.com/rvobserver/rvobserver/observer"
)

// observe handles /v1/observe.
func (s *Server) observe(w http.ResponseWriter, r *http.Request) {
	if !s.draining.Load() {
		s.inFlight.Add(1)
		defer s.inFlight.Add(-1)
	}
	c := &check{start: time.Now()}
	c.user, _ = k8srequest.UserFrom(r.Context())
	c.ctx, c.cancel = context.WithCancelCause(r.Context())
	defer c.cancel(nil)
	c.place = c.newPlace(s.tooManyWaiting)
	defer s.waiting.Leave(c.place)

	err := s.decide(w, r, c)
	// Whatever an eviction has cut short is not the members' fault.
	if evicted := c.evicted(); evicted != nil && (err != nil || c.ranOutOfTime()) {
		err = evicted
	}
	if err != nil {
		s.reject(w, r, c, err)
		return
	}
	s.answer(w, r, c)
}

// check is one request to the gate, filled in step by step.
type check struct {
	start   time.Time
	user    user.Info
	request input.Request
	cluster Cluster
	// ctx ends with the request, or when it is evicted to make room for another caller.
	ctx    context.Context
	cancel context.CancelCauseFunc
	place  *fair.Place // in Server.waiting
	report observer.Report
}

// decide fills in the report.
func (s *Server) decide(w http.ResponseWriter, r *http.Request, c *check) error {
	weight, err := s.accept(w, r, c)
	if err != nil {
		return err
	}
	if err := s.authorize(c, weight); err != nil {
		return err
	}
	if hasRoom := !s.conns.NearlyFull() && s.waiting.TryGrow(c.place, int64(weight)); !hasRoom {
		// A yes from memory is not refused, and evicts nobody.
		if c.recall() {
			return nil
		}
		if err := s.reserve(c, weight); err != nil {
			return err
		}
	}
	s.ask(c)
	return nil
}

// accept reads and validates the question, fills in the defaults, and returns its weight against --max-waiting.
func (s *Server) accept(w http.ResponseWriter, r *http.Request, c *check) (weight int, _ error) {
	fields, err := parseQuery(r.URL.RawQuery)
	if err != nil {
		return 0, err
	}
	req := &c.request
	req.Cluster = fields.Get("cluster")
	var read input.Request
	var bodyBytes int
	switch {
	case r.Method == http.MethodPost:
		// A body costs memory while it arrives.
		if err = s.reserve(c, 1); err == nil {
			read, bodyBytes, err = s.bodies.parse(w, r, c, fields)
		}
	case r.ContentLength != 0:
		err = tier.Invalidf("body", "GET takes none: use POST, or put every field in the query")
	default:
		read, err = input.FromFields(fields)
	}
	if err != nil {
		return 0, err
	}
	*req = read

	state := s.cfg.State()
	if c.cluster, err = state.cluster(c.clusterName()); err != nil {
		return 0, err
	}
	if req.Timeout > s.cfg.MaxTimeout && r.Header.Get("Prefer") != "handling=lenient" {
		return 0, tier.Invalidf("timeout", "%v is over this service's --max-timeout: want at most %v",
			req.Timeout, s.cfg.MaxTimeout)
	}
	req.Timeout = min(cmp.Or(req.Timeout, state.Timeout, observer.DefaultTimeout), s.cfg.MaxTimeout)
	req.Quorum = req.Quorum.Or(state.Quorum)
	// A question that shares another's answer never reaches the observer. Items are never shared.
	if len(req.Items) == 0 {
		err = req.Validate()
	}
	return weightOf(req, bodyBytes), err
}

func (c *check) clusterName() string { return cmp.Or(c.request.Cluster, DefaultCluster) }

// recall reports whether the members have shown the write already. With a context that has ended, nothing waits.
func (c *check) recall() bool {
	if !c.shareable() || c.request.WaitAll {
		return false
	}
	ended, end := context.WithCancel(c.ctx)
	end()
	c.report = c.cluster.Observer.Observe(ended, c.request.Question)
	c.setElapsed()
	return c.report.OK
}

func (c *check) ranOutOfTime() bool {
	return c.report.Verdict == observer.VerdictTimeout || c.report.Verdict == observer.VerdictUnavailable
}

func (s *Server) reject(w http.ResponseWriter, r *http.Request, c *check, err error) {
	refused, isRefusal := errors.AsType[*refusal](err)
	unknown, isUnresolved := errors.AsType[unresolved](err)
	switch {
	case errors.Is(context.Cause(r.Context()), errShutdown):
		refusef(http.StatusServiceUnavailable, "%v", errShutdown).write(w)
	case isRefusal:
		s.refuse(w, r, observePath, refused)
	case isUnresolved:
		c.report = unknown.report()
		c.setElapsed()
		s.answer(w, r, c)
	default:
		c.report = observer.Report{Verdict: observer.VerdictInvalid}.Because(cause.Of(err))
		s.answer(w, r, c)
	}
}

func (s *Server) ask(c *check) {
	gate := s.cfg.Metrics.Gate(c.clusterName())
	gate.Enter()
	defer gate.Leave()
	if s.waiting.Used() > crowdedAbove && c.shareable() {
		s.coalescer.ask(c)
	} else {
		c.ask()
	}
}

func (c *check) deadline() time.Time { return c.start.Add(c.request.Timeout) }

// timeLeft is at least minAskTime, so that a slow upload or a busy service is not reported as the members' timeout.
func (c *check) timeLeft() time.Duration {
	return max(time.Until(c.deadline()), min(c.request.Timeout, minAskTime))
}

func (c *check) ask() {
	req := c.request
	req.Timeout = c.timeLeft()
	c.report = req.Ask(c.ctx, c.cluster.Observer)
	c.setElapsed()
}

// setElapsed reports the time since the request arrived, not since the members were asked.
func (c *check) setElapsed() {
	if c.report.Verdict != observer.VerdictInvalid {
		c.report.ElapsedSeconds = elapsed.Seconds(c.start)
	}
}

// answer writes the report, and counts it if it says something about the cluster or the question.
func (s *Server) answer(w http.ResponseWriter, r *http.Request, c *check) {
	report, ctx := &c.report, r.Context()
	cutShort := c.ranOutOfTime() && ctx.Err() != nil
	if !cutShort {
		s.cfg.Metrics.Gate(c.clusterName()).Answered(report.Verdict, time.Since(c.start))
		if !report.OK {
			s.recordFailure(r, c)
		}
	}
	if to := cause.Audience(r.Header.Get(cause.AudienceHeader)); to == cause.Command || to == cause.Page {
		*report = report.For(to)
	}
	if cutShort && errors.Is(context.Cause(ctx), errShutdown) {
		report.Verdict, report.Message = observer.VerdictUnavailable, errShutdown.Error()+"; "+report.Message
		w.Header().Set("Retry-After", "1")
	}
	// A caller who seems to have hung up may only have closed its sending half, and must not get an empty 200.
	writeJSON(w, statusOf(report.Verdict), report)
}
