package client

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/internal/health"
	"github.com/rvobserver/rvobserver/internal/input"
	"github.com/rvobserver/rvobserver/observer"
)

const (
	// margin is how long after a question's timeout the service's own answer may arrive.
	margin = time.Second
	// unknownTimeout stands for the service's default, which its default --max-timeout bounds.
	unknownTimeout = time.Minute
	statusTimeout  = 10 * time.Second
)

// Observe asks one question. A zero Timeout or Quorum means the service's default; Progress is not called.
//
// The error is nil only when the write was observed. Otherwise it wraps the verdict's error, such as
// observer.ErrTimeout, or a refusal, such as ErrForbidden. Anything but the service's own answer is
// observer.ErrUnavailable. In every case the report has a verdict and a message.
func (c *Client) Observe(ctx context.Context, q observer.Question) (observer.Report, error) {
	switch {
	case q.Hash:
		return refused(tier.Invalidf("hash", "%s", cause.HashNotOffered))
	case q.Expect == tier.ExpectAdmitted || q.Expect == tier.ExpectRejected:
		return refused(tier.Invalidf("expect", "a dry run would lend the service's rights, so it offers none: use package pipeline"))
	case q.Printed || q.Deleted.UID != "" || q.ClusterID != 0:
		return refused(tier.Invalidf("input", "Printed, Deleted and ClusterID are no fields of the service: use ObserveInput"))
	}
	request := input.Request{Question: q}
	return c.ObserveFields(ctx, request.ToFields())
}

// ObserveFields is Observe for a question in the fields of GET /v1/observe.
func (c *Client) ObserveFields(ctx context.Context, fields url.Values) (observer.Report, error) {
	asked, err := input.FromFields(fields)
	if err != nil {
		return refused(err)
	}
	return c.ask(ctx, call{method: http.MethodGet, fields: fields}, asked, func(r observer.Report) bool {
		// A cache that ignores the query could return the answer to another question.
		return len(r.Tiers) > 0 && (asked.Latest || r.ResourceVersion == asked.Version.String())
	})
}

// ObserveInput is Observe for anything that check -f reads, such as the output of kubectl or etcdctl.
// The service is sent names, versions and digests, and no values. The fields, which may be nil, apply to each of its items.
func (c *Client) ObserveInput(ctx context.Context, text []byte, fields url.Values) (observer.Report, error) {
	asked, err := input.FromInput(text, fields)
	if err != nil {
		return refusedInput(err)
	}
	if asked.Compact != nil {
		text = asked.Compact
	}
	post := call{method: http.MethodPost, fields: fields, body: text}
	report, err := c.ask(ctx, post, asked, func(r observer.Report) bool {
		return len(r.Items) == len(asked.Items) && len(r.Items)+len(r.Tiers) > 0 &&
			!slices.ContainsFunc(r.Items, func(item observer.Report) bool { return !item.OK })
	})
	return asked.Narrow(report), err
}

// ask accepts an observed verdict only if fits confirms that the report is about this question.
func (c *Client) ask(ctx context.Context, call call, asked input.Request,
	fits func(observer.Report) bool,
) (observer.Report, error) {
	call.path, call.namesCluster = observePath, asked.Cluster != ""
	call.timeout = cmp.Or(asked.Timeout, unknownTimeout) + margin
	reply, err := c.do(ctx, call)
	if err != nil {
		return refused(err)
	}
	var report observer.Report
	decoded := reply.status == http.StatusOK && json.Unmarshal(reply.body, &report) == nil
	if decoded && report.Err() == nil && fits(report) {
		return report, nil
	}
	return c.failure(reply)
}

// Status is the body of GET /v1/status: whether the cluster is Healthy, and its Tiers with their Members.
type Status = health.Status

// Status returns the members, positions and lag of the cluster. An unhealthy cluster is no error.
func (c *Client) Status(ctx context.Context) (Status, error) {
	reply, err := c.do(ctx, call{method: http.MethodGet, path: statusPath, timeout: statusTimeout})
	if err != nil {
		return Status{}, err
	}
	var status Status
	decoded := reply.status == http.StatusOK && json.Unmarshal(reply.body, &status) == nil
	if decoded && status.Cluster != "" && !status.Time.IsZero() {
		return status, nil
	}
	_, err = c.failure(reply)
	return Status{}, err
}
