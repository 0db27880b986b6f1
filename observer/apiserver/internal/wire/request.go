package wire

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/core/cause"
)

// maxReply bounds a reply that holds one object.
const maxReply = 16 << 20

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
	if body, _ := io.ReadAll(io.LimitReader(resp.Body, maxReply)); json.Unmarshal(body, &status) != nil && r.quotes {
		status.Message = string(body) // Some refusals are plain text.
	}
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
