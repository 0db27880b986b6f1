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

	"github.com/rvobserver/rvobserver/internal/core/async"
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

// A failedAnswer says that a server cannot review now. Another one may.
type failedAnswer struct{ *http.Response }

func (f failedAnswer) Error() string { return f.Status }

// RoundTrip returns the first answer that is no failure, or else the last failure.
func (f failover) RoundTrip(review *http.Request) (*http.Response, error) {
	if review.GetBody == nil || review.Body == nil {
		return f.own.RoundTrip(review) // It follows a redirect.
	}
	defer review.Body.Close()
	replicas, tried := sync.OnceValue(f.replicas), 0
	response, errs := async.Hedge(review.Context(), headStart, func(bool) []async.Try[*http.Response] {
		via, to := f.own, review.URL
		if tried > 0 {
			if tried > len(replicas()) || review.Context().Err() != nil {
				return nil
			}
			via, to = f.others, replicas()[tried-1]
		}
		tried++
		return []async.Try[*http.Response]{func(ctx context.Context) (*http.Response, error) { return sendCopy(review.Clone(ctx), via, to) }}
	})
	if response != nil {
		return response, nil
	}
	last := errs[len(errs)-1]
	if failed := (failedAnswer{}); errors.As(last, &failed) {
		return failed.Response, nil
	}
	return nil, last
}

// sendCopy reads the whole answer, which then outlives the request's context.
func sendCopy(review *http.Request, via http.RoundTripper, to *url.URL) (_ *http.Response, err error) {
	review.URL.Scheme, review.URL.Host, review.Host = to.Scheme, to.Host, ""
	if review.Body, err = review.GetBody(); err != nil {
		return nil, err
	}
	response, err := via.RoundTrip(review)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	if response.StatusCode == http.StatusTooManyRequests || response.StatusCode >= http.StatusInternalServerError {
		return nil, failedAnswer{response}
	}
	return response, nil
}
