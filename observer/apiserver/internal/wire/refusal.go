package wire

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
)

const (
	// startupRefusal is well over how long a starting replica refuses even /readyz.
	startupRefusal = time.Second
	readyPath      = "/readyz"
)

// open returns a successful response. A starting replica refuses everybody for
// a moment, so a refusal is returned only when repeated after /readyz has passed.
func (c *Conn) open(ctx context.Context, r request) (*http.Response, error) {
	resp, err := c.try(ctx, r)
	if !refused(err) {
		return resp, err
	}
	accepted := c.accepted.Load()
	switch {
	case accepted && StatusOf(err).Code == http.StatusUnauthorized, c.rotated():
		c.Fail(cause.CredentialsLapsed)
		return nil, &connError{cause.CredentialsLapsed}
	case r.optional:
		return nil, err
	case accepted:
		if err := c.awaitStart(ctx, r, c.askHere); err != nil {
			return nil, err
		}
		return c.try(ctx, r)
	}
	// A replica hangs up on a caller whom it does not know. The next connection reads the credentials again.
	defer c.Close()
	if err := c.awaitStart(ctx, r, c.askAside); err != nil {
		return nil, err
	}
	return nil, cmp.Or[error](c.askAside(ctx, r), &connError{cause.JustStarted})
}

// awaitStart returns nil if the replica is ready, or has refused /readyz for longer than a starting one would.
func (c *Conn) awaitStart(ctx context.Context, r request, ask func(context.Context, request) error) error {
	err := c.readyBy(ctx, ask)
	if refused(err) && async.Pause(ctx, startupRefusal) {
		err = c.readyBy(ctx, ask)
	}
	switch {
	case StatusOf(err).Code == 0:
		return err
	case refused(err):
		return nil
	}
	return Behind(cause.RefusesForNow(r.need))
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
