package httpapi

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/rvobserver/rvobserver/internal/cause"
	"github.com/rvobserver/rvobserver/internal/elapsed"
	"github.com/rvobserver/rvobserver/internal/question"
	"github.com/rvobserver/rvobserver/observer"
)

// observe handles /v1/observe. Its frame stays on the stack of every waiting question,
// so the work is done in callees, to keep the frame small.
func (s *Server) observe(w http.ResponseWriter, r *http.Request) {
	if !s.draining.Load() {
		s.inFlight.Add(1)
		defer s.inFlight.Add(-1)
	}
	c := &check{start: time.Now()}
	defer func() { s.waiting.release(c.weight) }()
	if err := s.accept(w, r, c); err != nil {
		s.reject(w, r, c, err)
		return
	}
	s.ask(r.Context(), c)
	s.answer(w, r, c)
}

// check is one request to the gate, filled in step by step.
type check struct {
	start   time.Time
	request question.Request
	cluster Cluster
	// weight is what the check holds of Server.waiting.
	weight int64
	report observer.Report
}

// accept reads the question, fills in the defaults, and enforces the limits.
func (s *Server) accept(w http.ResponseWriter, r *http.Request, c *check) error {
	// Reserve before reading the body, which costs memory too.
	if err := s.reserve(c, 1); err != nil {
		return err
	}
	fields, err := parseQuery(r.URL.RawQuery)
	if err != nil {
		return err
	}
	req := &c.request
	req.Cluster = fields.Get("cluster")
	var read question.Request
	var bodyBytes int
	switch {
	case r.Method == http.MethodPost:
		read, bodyBytes, err = s.bodies.parse(w, r, fields)
	case r.ContentLength != 0:
		err = observer.Invalidf("body", "GET takes none: use POST, or put every field in the query")
	default:
		read, err = question.FromFields(fields)
	}
	if err != nil {
		return err
	}
	*req = read

	state := s.cfg.State()
	if c.cluster, err = state.cluster(c.clusterName()); err != nil {
		return err
	}
	if req.Timeout > s.cfg.MaxTimeout {
		return observer.Invalidf("timeout", "%v is over this service's --max-timeout: want at most %v", req.Timeout, s.cfg.MaxTimeout)
	}
	req.Timeout = min(cmp.Or(req.Timeout, state.Timeout, observer.DefaultTimeout), s.cfg.MaxTimeout)
	req.Quorum = req.Quorum.Or(state.Quorum)
	return s.reserve(c, weightOf(req, bodyBytes))
}

func (c *check) clusterName() string { return cmp.Or(c.request.Cluster, DefaultCluster) }

// reserve raises what c holds of --max-waiting to weight.
func (s *Server) reserve(c *check, weight int64) error {
	switch {
	case weight == c.weight:
	case weight > s.waiting.limit:
		return refusef(http.StatusRequestEntityTooLarge, "this request counts as %d questions, over the limit of %d (--max-waiting): split it", weight, s.waiting.limit)
	case !s.waiting.tryAcquire(weight - c.weight):
		return refusef(http.StatusTooManyRequests, "too many questions are waiting: the limit is %d (--max-waiting); ask again", s.waiting.limit)
	}
	c.weight = weight
	return nil
}

func (s *Server) reject(w http.ResponseWriter, r *http.Request, c *check, err error) {
	refused, isRefusal := errors.AsType[*refusal](err)
	switch {
	case errors.Is(context.Cause(r.Context()), errShutdown):
		refusef(http.StatusServiceUnavailable, "%v", errShutdown).write(w)
	case isRefusal:
		s.refuse(w, r, observePath, refused)
	default:
		c.report = observer.Report{Verdict: observer.VerdictInvalid}.Because(cause.Of(err))
		s.answer(w, r, c)
	}
}

func (s *Server) ask(ctx context.Context, c *check) {
	gate := s.cfg.Metrics.Gate(c.clusterName())
	gate.Enter()
	defer gate.Leave()
	if s.waiting.used.Load() > coalesceAbove && c.shareable() {
		s.coalescer.ask(ctx, c)
	} else {
		c.ask(ctx)
	}
}

func (c *check) deadline() time.Time { return c.start.Add(c.request.Timeout) }

// ask gives the members what is left of the timeout, but at least minAskTime, so that
// a slow upload or a busy service is not reported as their timeout.
func (c *check) ask(ctx context.Context) {
	req := c.request
	req.Timeout = max(time.Until(c.deadline()), min(req.Timeout, minAskTime))
	c.report = req.Ask(ctx, c.cluster.Observer)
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
	outOfTime := report.Verdict == observer.VerdictTimeout || report.Verdict == observer.VerdictUnavailable
	cutShort := outOfTime && ctx.Err() != nil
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
	writeReport(w, statusOf(report.Verdict), report)
}
