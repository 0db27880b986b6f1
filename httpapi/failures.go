package httpapi

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"go.uber.org/zap"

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

// publicReport is the report without the caller's text. Messages may quote that text in any
// form, so they are not searched for it: where the caller gave any, those that might are left out whole.
func (c *check) publicReport() observer.Report {
	from, claims := c.report, observer.Item{c.request.Claim}
	if from.Verdict == observer.VerdictInvalid {
		return observer.Report{Verdict: from.Verdict, Message: invalidSummary(from.Message)}
	}
	var prefix string
	if i := slices.IndexFunc(from.Items, func(item observer.Report) bool { return !item.OK }); i >= 0 {
		prefix = fmt.Sprintf("item %d of %d: ", i+1, len(from.Items))
		from, claims = from.Items[i], append(claims, c.request.Items[i]...)
	}
	public := observer.Report{
		Verdict: c.report.Verdict, ResourceVersion: from.ResourceVersion, Expect: from.Expect,
		ElapsedSeconds: c.report.ElapsedSeconds, Message: from.Message, Tiers: from.Tiers,
	}
	if slices.ContainsFunc(claims, func(c observer.Claim) bool { return textBytes(&c) > 0 }) {
		public.Tiers = withoutQuotes(from.Tiers)
		public.Message = summary(public.Tiers)
	}
	public.Message = prefix + public.Message
	return public
}

func withoutQuotes(tiers []observer.TierReport) []observer.TierReport {
	tiers = slices.Clone(tiers)
	for i := range tiers {
		members := slices.Clone(tiers[i].Members)
		for j := range members {
			if !aboutTheMember(tiers[i].Tier, members[j].State) {
				members[j].Message = ""
			}
		}
		tiers[i].Members = members
	}
	return tiers
}

// aboutTheMember reports whether a message in this state has no cause to mention the claim.
// An apiserver is asked by URL, so even its failure to answer may name the namespace or object.
func aboutTheMember(tier observer.TierName, state observer.State) bool {
	return state == observer.StateDiverged ||
		tier == observer.Etcd && (state == observer.StateBehind || state == observer.StateUnreachable)
}

func summary(tiers []observer.TierReport) string {
	if len(tiers) == 0 {
		return "the resource or object could not be looked up"
	}
	var parts []string
	for _, t := range tiers {
		parts = append(parts, fmt.Sprintf("%s: %d of %d members observed it, %d required", t.Tier, t.Observed, t.Total, t.Required))
		for _, m := range t.Members {
			if m.State == observer.StateObserved || m.State == observer.StatePending {
				continue
			}
			part := m.Name + ": " + string(m.State)
			if m.ResourceVersion != 0 {
				part += ", at " + m.ResourceVersion.String()
			}
			parts = append(parts, strings.TrimSuffix(part+": "+m.Message, ": "))
		}
	}
	return strings.Join(parts, "; ")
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
