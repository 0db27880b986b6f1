package embedded

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

// ask watches one member from the version before, and returns nil if it shows the write.
func (c *cluster) ask(ctx context.Context, watcher rest.Watcher, version versioner.Version) error {
	previous, _ := version.Previous()
	w, err := watcher.Watch(ctx, &internalversion.ListOptions{
		Watch: true, ResourceVersion: previous.String(), LabelSelector: labels.Everything(), FieldSelector: fields.Everything(),
	})
	if err != nil {
		return watchFailure(ctx, err)
	}
	defer w.Stop()
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case event, open := <-w.ResultChan():
			if ctx.Err() != nil {
				break
			}
			if !open {
				return fmt.Errorf("%w: its watch closed before the event", observer.ErrUnavailable)
			}
			if event.Type == watch.Error {
				return watchFailure(ctx, apierrors.FromObject(event.Object))
			}
			if answered, reason := c.judge(event, version); answered {
				return reason
			}
		}
	}
	return fmt.Errorf("%w: it showed no event at that version in time", observer.ErrTimeout)
}

func (c *cluster) judge(event watch.Event, version versioner.Version) (answered bool, reason error) {
	at, err := c.versioner.ObjectResourceVersion(event.Object)
	switch want := uint64(version); {
	case err != nil:
		return true, fmt.Errorf("%w: it sent an event without a readable version: %w", observer.ErrUnavailable, err)
	case at < want:
		return false, nil
	case at == want && (event.Type == watch.Added || event.Type == watch.Modified):
		return true, nil
	case at == want && event.Type == watch.Deleted:
		return true, fmt.Errorf("%w: that version is a delete", observer.ErrMismatch)
	}
	return true, fmt.Errorf("%w: it reached %d with no write to this resource at that version", observer.ErrMismatch, at)
}

func watchFailure(ctx context.Context, err error) error {
	kind := observer.ErrUnavailable
	switch {
	case apierrors.IsResourceExpired(err) || apierrors.IsGone(err):
		kind = observer.ErrExpired
	case ctx.Err() != nil:
		kind = observer.ErrTimeout
	}
	return fmt.Errorf("%w: its watch failed: %w", kind, err)
}
