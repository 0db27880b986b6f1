package httpapi

import (
	"bytes"
	"fmt"
	"log"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/input"
	"github.com/rvobserver/rvobserver/observer"
)

const (
	linesPerSecond = 2
	linesAtOnce    = 50
)

// throttledLog keeps callers from flooding the log, and says how much it left out.
type throttledLog struct {
	to      *zap.Logger
	limiter *rate.Limiter
	skipped atomic.Int64
}

func newThrottledLog(to *zap.Logger) *throttledLog {
	return &throttledLog{to: to, limiter: rate.NewLimiter(linesPerSecond, linesAtOnce)}
}

// next returns the logger for one line, or nil if the line is over the rate limit.
func (l *throttledLog) next() *zap.Logger {
	if !l.limiter.Allow() {
		l.skipped.Add(1)
		return nil
	}
	if skipped := l.skipped.Swap(0); skipped > 0 {
		return l.to.With(zap.Int64("linesSkipped", skipped))
	}
	return l.to
}

// std is for net/http, which reports failed handshakes and panics.
func (l *throttledLog) std() *log.Logger { return log.New(l, "", 0) }

func (l *throttledLog) Write(line []byte) (int, error) {
	// A TCP health check connects and leaves, which is not worth a line.
	if detail := bytes.TrimSpace(line); !bytes.HasSuffix(detail, []byte(": EOF")) {
		if log := l.next(); log != nil {
			log.Warn("connection failed", zap.ByteString("reason", detail))
		}
	}
	return len(line), nil
}

// recordFailure writes to the log and the status page. Others read those, so the caller's text is left out.
func (s *Server) recordFailure(r *http.Request, c *check) {
	public := c.publicReport()
	if public.Verdict != observer.VerdictInvalid {
		c.cluster.Monitor.Record(c.report) // It needs the key of a divergence, and shows none.
	}
	log := s.failureLog.next()
	if log == nil {
		return
	}
	fields := []zap.Field{
		zap.String("verdict", string(public.Verdict)), zap.String("remote", r.RemoteAddr),
		zap.String("reason", public.Message),
	}
	if public.Verdict == observer.VerdictInvalid {
		log.Info("check failed", fields...)
		return
	}
	log.Warn("check failed", append(fields, zap.String("cluster", c.clusterName()),
		zap.String("resourceVersion", public.ResourceVersion), zap.Float64("elapsedSeconds", public.ElapsedSeconds))...)
}

// publicReport is the report, or its deciding item, without the caller's text.
func (c *check) publicReport() observer.Report {
	if c.report.Verdict == observer.VerdictInvalid {
		return observer.Report{Verdict: c.report.Verdict, Message: invalidSummary(c.report.Message)}
	}
	from, prefix := c.report, ""
	if i := from.Deciding(); i >= 0 {
		from, prefix = from.Items[i], fmt.Sprintf("item %d of %d: ", i+1, len(from.Items))
	}
	from = from.For(cause.Public)
	return observer.Report{
		Verdict: from.Verdict, ResourceVersion: from.ResourceVersion, Expect: from.Expect,
		ElapsedSeconds: c.report.ElapsedSeconds, Message: prefix + from.Message, Tiers: from.Tiers,
	}
}

// invalidSummary keeps the name of the field at fault, unless it is not one of ours, and so is the caller's text.
func invalidSummary(message string) string {
	field, _, _ := strings.Cut(message, ":")
	if input.FieldNamed(field) != nil || slices.Contains([]string{"query", "body", "input", "items"}, field) {
		return "bad " + field
	}
	return "bad question"
}
