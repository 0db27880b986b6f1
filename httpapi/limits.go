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
	"github.com/rvobserver/rvobserver/observer"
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

// weightOf says how many waiting questions a request counts as: one for each claim, or more if it is
// large. Its texts may keep the whole body in memory, and its answer repeats those of every item.
func weightOf(req *input.Request, bodyBytes int) int64 {
	claims, text := 0, 0
	for _, item := range req.Items {
		for i := range item {
			claims++
			text += textBytes(&item[i])
		}
	}
	return int64(max(claims, 1, max(text, bodyBytes)/smallBytes))
}

func textBytes(c *observer.Claim) int {
	var declared int
	if c.Declared != nil {
		declared = len(c.Declared.Origin) + len(c.Declared.DefinedBy)
	}
	return declared + len(c.Key) + len(c.Resource) + len(c.Namespace) + len(c.Name) + len(c.UID) + len(c.Deleted.Name) + len(c.Deleted.UID)
}

// bodies reads and parses request bodies in bounded memory. Parsing takes many times a body's
// size and a whole core, so large ones go one at a time, and small ones do not queue behind them.
type bodies struct {
	buffered     *fair.Budget
	small, large *semaphore.Weighted
}

func newBodies() *bodies {
	return &bodies{buffered: fair.New(maxBufferedBytes), small: semaphore.NewWeighted(4), large: semaphore.NewWeighted(1)}
}

func (b *bodies) parse(ctx context.Context, w http.ResponseWriter, r *http.Request, caller string, fields url.Values) (req input.Request, size int, err error) {
	if r.ContentLength > maxBodyBytes {
		return req, 0, bodyRefusal(&http.MaxBytesError{})
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	body := &meteredReader{from: http.MaxBytesReader(w, r.Body, maxBodyBytes), budget: b.buffered}
	body.place = fair.Place{Caller: caller, Evict: func() { cancel(errBuffersFull) }}
	defer b.buffered.Leave(&body.place)
	data, err := readUntil(ctx, w, body)
	if err != nil {
		return req, 0, bodyRefusal(err)
	}

	queues := []*semaphore.Weighted{b.small}
	if len(data) > smallBytes {
		queues = []*semaphore.Weighted{b.buffered.Turn(&body.place), b.large}
	}
	ctx, stop := context.WithTimeout(ctx, parseWait)
	defer stop()
	for _, slots := range queues {
		if slots.Acquire(ctx, 1) != nil {
			return req, 0, refusef(http.StatusTooManyRequests, "too many bodies await parsing: this one got no turn in %v; ask again, or use GET", parseWait)
		}
		defer slots.Release(1)
	}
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
		if why := context.Cause(ctx); err == nil || errors.Is(why, errBuffersFull) {
			err = why
		}
	}
	return data, err
}

var errBuffersFull = errors.New("no room for the body")

func bodyRefusal(err error) *refusal {
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
	case tooLarge:
		return refusef(http.StatusRequestEntityTooLarge, "the body is over the limit of %d MiB: send fewer objects, or their metadata alone", maxBodyBytes>>20)
	case errors.Is(err, errBuffersFull):
		return refusef(http.StatusTooManyRequests, "the bodies in flight are at the limit of %d MiB; ask again, or use GET", maxBufferedBytes>>20)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return refusef(http.StatusRequestTimeout, "the body did not arrive within the limit of %v", transferTimeout)
	}
	return refusef(http.StatusBadRequest, "the body was cut off, or its chunks are malformed")
}

// meteredReader charges for bytes as they arrive, so that announcing a large body reserves nothing.
type meteredReader struct {
	from   io.Reader
	budget *fair.Budget
	place  fair.Place
	read   int64
}

func (m *meteredReader) Read(p []byte) (int, error) {
	n, err := m.from.Read(p)
	if m.read += int64(n); m.read > smallBytes && !m.budget.Grow(&m.place, m.read-smallBytes) {
		return 0, errBuffersFull
	}
	return n, err
}
