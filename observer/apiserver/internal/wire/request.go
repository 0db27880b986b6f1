package wire

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
)

const (
	// startupRefusal is well over how long a starting replica refuses even /readyz.
	startupRefusal = time.Second
	// maxReply bounds a reply that holds one object.
	maxReply  = 16 << 20
	readyPath = "/readyz"
)

type request struct {
	method, path string
	query        url.Values
	// as names the metadata-only form of the reply.
	as string
	// accept, if set, is the whole Accept header.
	accept string
	body   []byte
	// need is the right that it takes, such as "list on configmaps".
	need cause.Text
	// optional takes the first refusal at its word.
	optional bool
	// anonymous sends no token.
	anonymous bool
	// gzip accepts a compressed reply, which the transport unpacks. Lists do not, to spare the replica's CPU.
	gzip bool
	// quotes keeps the server's words in an error. Only a request whose answer never reaches the service's callers may.
	quotes bool
}

// open returns a successful response. A starting replica refuses everybody for
// a moment, so a refusal is returned only when repeated after /readyz has passed.
func (c *Conn) open(ctx context.Context, r request) (*http.Response, error) {
	resp, err := c.try(ctx, r)
	switch {
	case err == nil:
		return resp, nil
	case StatusOf(err).Code == http.StatusUnauthorized && c.accepted.Load(), refused(err) && c.rotated():
		c.Fail(cause.CredentialsLapsed)
		return nil, &connError{cause.CredentialsLapsed}
	case !refused(err) || r.optional:
		return nil, err
	}
	ask, accepted := c.askHere, c.accepted.Load()
	if !accepted {
		// A replica hangs up on a caller whom it does not know. The next connection reads the credentials again.
		ask = c.askAside
		defer c.Close()
	}
	if err = c.readyBy(ctx, ask); refused(err) && async.Pause(ctx, startupRefusal) {
		err = c.readyBy(ctx, ask)
	}
	switch {
	case err != nil && StatusOf(err).Code == 0:
		return nil, err
	case err != nil && !refused(err):
		return nil, Behind(cause.RefusesForNow(r.need))
	case accepted:
		return c.try(ctx, r)
	}
	return nil, cmp.Or[error](c.askAside(ctx, r), &connError{cause.JustStarted})
}

// Ready asks /readyz.
func (c *Conn) Ready(ctx context.Context) error { return c.readyBy(ctx, c.askHere) }

// readyBy asks /readyz, which is usually open to all even when the credentials are bad.
func (c *Conn) readyBy(ctx context.Context, ask func(context.Context, request) error) error {
	r := request{path: readyPath, need: cause.New("get on /readyz")}
	err := ask(ctx, r)
	if refused(err) {
		r.anonymous = true
		return c.askAside(ctx, r)
	}
	return err
}

func (c *Conn) askHere(ctx context.Context, r request) error {
	resp, err := c.try(ctx, r)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

// askAside uses a connection of its own, so its answer is no evidence.
func (c *Conn) askAside(ctx context.Context, r request) error {
	aside, err := c.another(ctx)
	if err != nil {
		return err
	}
	defer aside.Close()
	return aside.askHere(ctx, r)
}

func (c *Conn) try(ctx context.Context, r request) (*http.Response, error) {
	u := *c.base
	u.Path, u.RawQuery = u.Path+r.path, r.query.Encode()
	req, err := http.NewRequestWithContext(ctx, cmp.Or(r.method, http.MethodGet), u.String(), bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	accept := "application/json"
	if r.as != "" {
		accept += ";as=" + r.as + ";g=meta.k8s.io;v=v1,application/json"
	}
	req.Header.Set("Accept", cmp.Or(r.accept, accept))
	// With peer proxying, a replica would have another answer for a resource that it does not serve.
	req.Header.Set("X-Kubernetes-Peer-Proxied", "true")
	if !r.gzip {
		req.Header.Set("Accept-Encoding", "identity")
	}
	if r.body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	send := c.RoundTrip
	if r.anonymous {
		send = c.send
	}
	resp, err := send(req)
	if err != nil {
		return nil, err
	}
	c.multiplexed.Store(resp.ProtoMajor == 2)
	if resp.StatusCode/100 == 2 {
		if r.path != readyPath {
			c.accepted.Store(true)
		}
		return resp, nil
	}
	defer resp.Body.Close()
	var status metav1.Status
	_ = json.NewDecoder(io.LimitReader(resp.Body, maxReply)).Decode(&status) // Some refusals are plain text.
	refusal := newStatusError(resp.StatusCode, status, r.need)
	if r.quotes {
		refusal.message = status.Message
	}
	return nil, refusal
}

func fetch[T any](ctx context.Context, c *Conn, r request) (reply T, err error) {
	resp, err := c.open(ctx, r)
	if err != nil {
		return reply, err
	}
	defer resp.Body.Close()
	return decode[T](resp.Body)
}

func decode[T any](from io.Reader) (reply T, _ error) {
	body, err := io.ReadAll(io.LimitReader(from, maxReply))
	if err != nil {
		return reply, &connError{err}
	}
	if json.Unmarshal(body, &reply) != nil {
		return reply, cause.NotAPIServer
	}
	return reply, nil
}
