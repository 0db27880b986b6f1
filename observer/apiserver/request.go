package apiserver

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/feed"
)

const (
	// startupRefusal is well over how long a starting replica refuses even /readyz.
	startupRefusal = time.Second
	// maxReply bounds a reply that holds one object.
	maxReply  = 16 << 20
	readyPath = "/readyz"
)

var errNotAPIServer = errors.New("its answer is not that of a kube-apiserver")

type request struct {
	method, path string
	query        url.Values
	// as names the metadata-only form of the reply.
	as   string
	body []byte
	need string
	// optional takes the first refusal at its word.
	optional bool
	// anonymous sends no token.
	anonymous bool
}

// open returns a successful response. A starting replica refuses everybody for
// a moment, so a refusal is returned only when repeated after /readyz has passed.
func (c *conn) open(ctx context.Context, r request) (*http.Response, error) {
	resp, err := c.try(ctx, r)
	switch {
	case err == nil:
		return resp, nil
	case statusOf(err).code == http.StatusUnauthorized && c.proven.Load():
		return nil, &wireError{errors.New("the credentials have lapsed, and are being read again")}
	case !refused(err) || r.optional:
		return nil, err
	}
	// A replica hangs up on a caller whom it does not know.
	ask := c.askAside
	if c.proven.Load() {
		ask = c.askHere
	}
	if err = c.readyBy(ctx, ask); refused(err) && feed.Pause(ctx, startupRefusal) {
		err = c.readyBy(ctx, ask)
	}
	switch {
	case err != nil && statusOf(err).code == 0:
		return nil, err
	case err != nil && !refused(err):
		return nil, &feed.Break{Reason: feed.ReasonDisconnected, State: observer.StateBehind, Message: "is not ready, and so far refuses " + r.need}
	case c.proven.Load():
		return c.try(ctx, r)
	}
	return nil, cmp.Or[error](c.askAside(ctx, r), &wireError{errors.New("has just started")})
}

func (c *conn) ready(ctx context.Context) error { return c.readyBy(ctx, c.askHere) }

// readyBy asks /readyz, which is usually open to all even when the credentials are bad.
func (c *conn) readyBy(ctx context.Context, ask func(context.Context, request) error) error {
	r := request{path: readyPath, need: "get on /readyz"}
	err := ask(ctx, r)
	if r.anonymous = true; refused(err) {
		return c.askAside(ctx, r)
	}
	return err
}

func (c *conn) askHere(ctx context.Context, r request) error {
	resp, err := c.try(ctx, r)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

// askAside uses a connection of its own, so its answer is no evidence.
func (c *conn) askAside(ctx context.Context, r request) error {
	aside, err := c.another(ctx)
	if err != nil {
		return err
	}
	defer aside.close()
	return aside.askHere(ctx, r)
}

func (c *conn) try(ctx context.Context, r request) (*http.Response, error) {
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
	req.Header.Set("Accept", accept)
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
			c.proven.Store(true)
		}
		return resp, nil
	}
	defer resp.Body.Close()
	var status metav1.Status
	_ = json.NewDecoder(io.LimitReader(resp.Body, maxReply)).Decode(&status) // Some refusals are plain text.
	return nil, newStatusError(resp.StatusCode, status, r.need)
}

func fetch[T any](ctx context.Context, c *conn, r request) (reply T, err error) {
	resp, err := c.open(ctx, r)
	if err != nil {
		return reply, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReply))
	if err != nil {
		return reply, &wireError{err}
	}
	if json.Unmarshal(body, &reply) != nil {
		return reply, errNotAPIServer
	}
	return reply, nil
}

// advertised returns the address that a replica gives as its own.
func (c *conn) advertised(ctx context.Context) (string, error) {
	versions, err := fetch[metav1.APIVersions](ctx, c, request{path: "/api", need: "get on /api (the role system:discovery)"})
	if err != nil {
		return "", err
	}
	if len(versions.ServerAddressByClientCIDRs) == 0 {
		return "", errNotAPIServer
	}
	return versions.ServerAddressByClientCIDRs[0].ServerAddress, nil
}
