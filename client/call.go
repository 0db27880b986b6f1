package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/observer"
)

const (
	observePath = "/v1/observe"
	statusPath  = "/v1/status"

	idleTimeout = 90 * time.Second
	// maxAnswerBytes is several times the report on a thousand items.
	maxAnswerBytes = 32 << 20
)

// call is one request to the service.
type call struct {
	method, path string
	fields       url.Values
	body         []byte
	timeout      time.Duration
	// namesCluster says that the fields or the body do, and a field may be given only once.
	namesCluster bool
}

type reply struct {
	status int
	body   []byte
}

func (c *Client) do(ctx context.Context, call call) (reply, error) {
	ctx, cancel := context.WithTimeout(ctx, call.timeout)
	defer cancel()
	answer, err := c.exchange(ctx, call)
	if err == nil {
		return answer, nil
	}
	// The URL in the error would repeat the question.
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	return reply{}, fmt.Errorf("%w: no answer from the service at %s: %w", observer.ErrUnavailable, c.server, err)
}

func (c *Client) exchange(ctx context.Context, call call) (reply, error) {
	fields := url.Values{}
	if c.cfg.Cluster != "" && !call.namesCluster {
		fields.Set("cluster", c.cfg.Cluster)
	}
	maps.Copy(fields, call.fields)
	target := *c.server
	target.Path, target.RawQuery = target.Path+call.path, fields.Encode()
	request, err := http.NewRequestWithContext(ctx, call.method, target.String(), bytes.NewReader(call.body))
	if err != nil {
		return reply{}, err
	}
	request.Header.Set("Accept", "application/json")
	request.Header.Set("Cache-Control", "no-cache, no-store")
	if c.cfg.AllowShorterTimeout && call.fields.Has("timeout") {
		request.Header.Set("Prefer", "handling=lenient")
	}
	if to, ok := ctx.Value(cause.AudienceKey{}).(cause.Audience); ok {
		request.Header.Set(cause.AudienceHeader, string(to))
	}
	if token, err := c.cfg.token(); err != nil {
		return reply{}, err
	} else if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	return reply{status: response.StatusCode, body: body}, err
}
