package client

import (
	"io"
	"net/http"
	"sync"
)

// maxBodyBytes is the most of a body that is kept. That is more than etcd takes by default.
// A larger one counts as a write of unknown version.
const maxBodyBytes = 4 << 20

// transport tells a Recorder of the writes that pass through it.
type transport struct {
	next     http.RoundTripper
	recorder *Recorder
	// prefix is the path under which the API is served, as behind some proxies.
	prefix string
}

// WrappedRoundTripper lets client-go find the TLS settings and idle connections beneath.
func (t *transport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	to, isWrite := targetOf(request, t.prefix)
	response, err := t.next.RoundTrip(request)
	switch {
	case !isWrite:
	case err == nil && to.refusedBy(response.StatusCode):
	case err != nil || response.StatusCode/100 != 2 || !to.versioned && !to.deletes || response.Body == nil:
		// A request that timed out or broke may have been stored all the same.
		t.recorder.begin(to.scope)(outcome{})
	default:
		finish, encoding := t.recorder.begin(to.scope), response.Header.Get("Content-Encoding")
		response.Body = &teeBody{ReadCloser: response.Body, done: func(body []byte) { finish(to.outcomeOf(body, encoding)) }}
	}
	return response, err
}

// teeBody copies a body as the program reads it, so that it never waits for more than the program does.
type teeBody struct {
	io.ReadCloser

	// mu allows Close while a Read is blocked.
	mu   sync.Mutex
	body []byte
	// done is called once: with the whole body, or else with nil.
	done func([]byte)
}

func (t *teeBody) Read(p []byte) (int, error) {
	n, err := t.ReadCloser.Read(p)
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.done == nil:
	case len(t.body)+n > maxBodyBytes:
		t.end(nil)
	case err == nil:
		t.body = append(t.body, p[:n]...)
	case err == io.EOF:
		t.end(append(t.body, p[:n]...))
	default:
		t.end(nil)
	}
	return n, err
}

func (t *teeBody) Close() error {
	t.mu.Lock()
	if t.done != nil {
		t.end(nil)
	}
	t.mu.Unlock()
	return t.ReadCloser.Close()
}

func (t *teeBody) end(body []byte) {
	t.done(body)
	t.done, t.body = nil, nil
}
