package httpapi

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rvobserver/rvobserver/httpapi/internal/fair"
	"github.com/rvobserver/rvobserver/internal/input"
)

const (
	maxBodyBytes = 4 << 20
	// smallBytes is what a question may hold without being charged for it: about what its connection costs.
	smallBytes = 16 << 10
	// maxBufferedBytes bounds the bodies that are arriving or await their turn, beyond smallBytes each.
	maxBufferedBytes = 32 << 20
	// parseWait is how long a body waits for its turn.
	parseWait = 2 * time.Second
)

var (
	errBodyTooLarge = refusef(http.StatusRequestEntityTooLarge,
		"the body is over the limit of %d MiB: send fewer objects, or their metadata alone", maxBodyBytes>>20)
	errBuffersFull = refusef(http.StatusTooManyRequests,
		"the bodies in flight are at the limit of %d MiB; ask again, or use GET", maxBufferedBytes>>20)
	errParserBusy = refusef(http.StatusTooManyRequests,
		"too many bodies await parsing: this one got no turn in %v; ask again, or use GET", parseWait)
)

// bodies reads and parses request bodies in bounded memory. Parsing takes many times a body's
// size and a whole core, so large ones go one at a time, and small ones do not queue behind them.
type bodies struct {
	buffered     *fair.Budget
	small, large *semaphore.Weighted
}

func newBodies() *bodies {
	return &bodies{buffered: fair.New(maxBufferedBytes), small: semaphore.NewWeighted(4), large: semaphore.NewWeighted(1)}
}

// parse also returns the size of the body.
func (b *bodies) parse(w http.ResponseWriter, r *http.Request, c *check, fields url.Values) (input.Request, int, error) {
	var req input.Request
	if r.ContentLength > maxBodyBytes {
		return req, 0, errBodyTooLarge
	}
	body := &meteredReader{from: http.MaxBytesReader(w, r.Body, maxBodyBytes), budget: b.buffered}
	body.place = c.newPlace(errBuffersFull)
	defer b.buffered.Leave(body.place)
	data, err := readUntil(c.ctx, w, body)
	if err != nil {
		return req, 0, bodyRefusal(err)
	}

	parser := b.small
	if len(data) > smallBytes {
		parser = b.large
	}
	ctx, cancel := context.WithTimeout(c.ctx, parseWait)
	defer cancel()
	if parser.Acquire(ctx, 1) != nil {
		return req, 0, errParserBusy
	}
	defer parser.Release(1)
	req, err = input.FromInput(data, fields)
	if errors.Is(err, input.ErrTooLarge) {
		refused := refusef(http.StatusRequestEntityTooLarge, "%v", err)
		refused.logged = "the input is over a limit"
		return req, 0, refused
	}
	return req, len(data), err
}

// readUntil reads a request's body, and gives up a stalled one when ctx ends.
func readUntil(ctx context.Context, w http.ResponseWriter, body io.Reader) ([]byte, error) {
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(interrupted)
		_ = http.NewResponseController(w).SetReadDeadline(time.Now())
	})
	data, err := io.ReadAll(body)
	if !stop() {
		<-interrupted // w may not be used once its handler has returned.
	}
	return data, err
}

func bodyRefusal(err error) *refusal {
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
	case tooLarge:
		return errBodyTooLarge
	case errors.Is(err, errBuffersFull):
		return errBuffersFull
	case errors.Is(err, os.ErrDeadlineExceeded):
		return refusef(http.StatusRequestTimeout, "the body did not arrive within the limit of %v", transferTimeout)
	}
	return refusef(http.StatusBadRequest, "the body was cut off, or its chunks are malformed")
}

// meteredReader charges for bytes as they arrive, so that announcing a large body reserves nothing.
type meteredReader struct {
	from   io.Reader
	budget *fair.Budget
	place  *fair.Place
	read   int64
}

func (m *meteredReader) Read(p []byte) (int, error) {
	n, err := m.from.Read(p)
	if m.read += int64(n); m.read > smallBytes && !m.budget.Grow(m.place, m.read-smallBytes) {
		return 0, errBuffersFull
	}
	return n, err
}
