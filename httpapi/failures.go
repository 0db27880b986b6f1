package httpapi

import (
	"fmt"
	"net/http"
	"strings"

	"go.uber.org/zap"

	"github.com/rvobserver/rvobserver/internal/cause"
	"github.com/rvobserver/rvobserver/observer"
)

// noteFailure tells the log and the status page, which others than the caller read.
func (s *Server) noteFailure(r *http.Request, c *check) {
	public := c.publicReport()
	if public.Verdict != observer.VerdictInvalid {
		c.cluster.Monitor.Record(public)
	}
	log := s.failures.next()
	if log == nil {
		return
	}
	fields := []zap.Field{zap.String("verdict", string(public.Verdict)), zap.String("remote", r.RemoteAddr), zap.String("reason", public.Message)}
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

// invalidSummary keeps the name of the field at fault, unless the caller made that up.
func invalidSummary(message string) string {
	switch field, _, _ := strings.Cut(message, ":"); field {
	case "resourceVersion", "expect", "key", "resource", "namespace", "name", "uid", "quorum",
		"timeout", "tier", "waitAll", "stopping", "cluster", "query", "body", "input", "items":
		return "bad " + field
	}
	return "bad question"
}
