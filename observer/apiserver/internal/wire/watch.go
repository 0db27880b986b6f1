package wire

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

// overdue is how long past its time a watch may stay open before it counts as stalled.
const overdue = 10 * time.Second

// Stream is one metadata-only watch. A cache sends a bookmark shortly before its end.
type Stream struct {
	body   io.Closer
	events *json.Decoder
	need   cause.Text
	ctx    context.Context
	cancel context.CancelFunc
}

// Watch shows what happened after a version, to one name if that is given.
func (c *Conn) Watch(ctx context.Context, s Scope, name string, after versioner.Version, lasts time.Duration) (*Stream, error) {
	r := s.list(name)
	r.as, r.need = "PartialObjectMetadata", s.need("watch")
	r.query.Set("watch", "true")
	r.query.Set("allowWatchBookmarks", "true")
	r.query.Set("resourceVersion", after.String())
	r.query.Set("timeoutSeconds", strconv.Itoa(int(lasts.Seconds())))
	ctx, cancel := context.WithTimeout(ctx, lasts+overdue)
	resp, err := c.open(ctx, r) //nolint:bodyclose // The stream closes it.
	if err != nil {
		cancel()
		return nil, err
	}
	return &Stream{body: resp.Body, events: json.NewDecoder(resp.Body), need: r.need, ctx: ctx, cancel: cancel}, nil
}

// Close ends the watch.
func (s *Stream) Close() {
	s.cancel()
	_ = s.body.Close()
}

// Next returns an event, or a bookmark as a revision without changes. A clean end is io.EOF.
func (s *Stream) Next() (feed.Revision, error) {
	var event struct {
		Type   tier.EventType  `json:"type"`
		Object json.RawMessage `json:"object"`
	}
	switch err := s.events.Decode(&event); {
	case err == nil:
	case errors.Is(s.ctx.Err(), context.DeadlineExceeded):
		return feed.Revision{}, &feed.Break{Reason: tier.BreakStalled, State: tier.StateBehind, Cause: cause.WatchOverdue}
	case errors.Is(err, io.EOF):
		return feed.Revision{}, io.EOF
	default:
		return feed.Revision{}, &connError{cause.WatchBroke}
	}

	var status metav1.Status
	var o object
	switch {
	case event.Type == "ERROR" && json.Unmarshal(event.Object, &status) == nil:
		return feed.Revision{}, newStatusError(int(status.Code), status, s.need)
	case json.Unmarshal(event.Object, &o) != nil || o.Metadata.Version == 0:
	case event.Type == "BOOKMARK":
		return feed.Revision{Version: o.Metadata.Version}, nil
	case event.Type == tier.Added, event.Type == tier.Modified, event.Type == tier.Deleted:
		return o.Metadata.Revision(event.Type), nil
	}
	return feed.Revision{}, cause.NotAPIServer
}

// FindDelete returns nil if the cache's history has a delete of the object after a version.
func (c *Conn) FindDelete(ctx context.Context, s Scope, name, uid string, after versioner.Version) error {
	events, err := c.Watch(ctx, s, name, after, time.Second)
	if err == nil {
		defer events.Close()
	}
	for err == nil {
		var r feed.Revision
		r, err = events.Next()
		if e, _ := r.Judge(tier.ExpectDelete, ObjectKey(s.Namespace, name), uid); e.State == tier.StateObserved {
			return nil
		}
	}
	if oldest := StatusOf(err).Oldest; oldest > after {
		return c.FindDelete(ctx, s, name, uid, oldest)
	}
	return err
}
