package access

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// headStart is how long a server has to itself, before the next is asked too.
const headStart = 500 * time.Millisecond

// failover sends a review to the kubeconfig's server and, if that fails or is slow, to one replica after another.
// A review changes nothing, so several may get it.
type failover struct {
	own, others http.RoundTripper
	replicas    func() []*url.URL
}

func newFailover(cfg *rest.Config, replicas func() []*url.URL) (failover, error) {
	own, ownErr := rest.TransportFor(cfg)
	cfg = rest.CopyConfig(cfg)
	cfg.ServerName = tier.ServiceName
	others, othersErr := rest.TransportFor(cfg)
	return failover{own, others, replicas}, errors.Join(ownErr, othersErr)
}

func (f failover) close() {
	utilnet.CloseIdleConnectionsFor(f.own)
	utilnet.CloseIdleConnectionsFor(f.others)
}

type reply struct {
	response *http.Response
	err      error
}

func (r reply) failed() bool {
	return r.err != nil || r.response.StatusCode == http.StatusTooManyRequests || r.response.StatusCode >= http.StatusInternalServerError
}

// RoundTrip returns the first answer that is no failure, or else the last failure.
func (f failover) RoundTrip(review *http.Request) (*http.Response, error) {
	if review.GetBody == nil || review.Body == nil {
		return f.own.RoundTrip(review) // It follows a redirect.
	}
	defer review.Body.Close()
	ctx, cancel := context.WithCancel(review.Context())
	defer cancel()
	replies, awaited := make(chan reply), 0
	send := func(via http.RoundTripper, to *url.URL) {
		awaited++
		go func() {
			select {
			case replies <- sendCopy(review.Clone(ctx), via, to):
			case <-ctx.Done():
			}
		}()
	}
	send(f.own, review.URL)
	replicas := sync.OnceValue(f.replicas)
	var last reply
	for tried := 0; awaited > 0; {
		select {
		case last = <-replies:
			if awaited--; !last.failed() {
				return last.response, nil
			}
		case <-time.After(headStart):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if tried < len(replicas()) {
			send(f.others, replicas()[tried])
			tried++
		}
	}
	return last.response, last.err
}

// sendCopy reads the whole answer, which then outlives the request's context.
func sendCopy(review *http.Request, via http.RoundTripper, to *url.URL) (r reply) {
	review.URL.Scheme, review.URL.Host, review.Host = to.Scheme, to.Host, ""
	if review.Body, r.err = review.GetBody(); r.err != nil {
		return r
	}
	response, err := via.RoundTrip(review)
	if err != nil {
		return reply{err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return reply{err: err}
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return reply{response: response}
}
