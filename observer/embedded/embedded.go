// Package embedded is the gate for programs that embed an API server, and so
// hold a rest.Watcher of the same resource on each member of its store.
//
// It has nothing but those watches to go by. For the further rules of evidence,
// and for writes older than a watch can replay, use package observer.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

// ResourceVersionObserver waits for a write to reach the members of a cluster.
type ResourceVersionObserver interface {
	// ObserveResourceVersion returns nil if enough members showed an Added or Modified event at exactly
	// resourceVersion. It returns only when every member has answered or the time is up, even once enough have.
	//
	// The error lists the reason of each member that did not count, by its index. It wraps those reasons,
	// each of which is observer.ErrTimeout, ErrMismatch, ErrExpired or ErrUnavailable. A call that
	// cannot succeed, as with fewer watchers than the threshold, fails at once with observer.ErrInvalid.
	ObserveResourceVersion(resourceVersion string, timeout time.Duration) error
}

// NewClusterObserver returns an observer with one member for each watcher, of which
// successThreshold must show a write. It is safe for concurrent use.
func NewClusterObserver(versioner storage.Versioner, watchers []rest.Watcher, successThreshold int) ResourceVersionObserver {
	return &cluster{versioner: versioner, watchers: slices.Clone(watchers), threshold: successThreshold}
}

type cluster struct {
	versioner storage.Versioner
	watchers  []rest.Watcher
	threshold int
}

func (c *cluster) ObserveResourceVersion(resourceVersion string, timeout time.Duration) error {
	version, err := c.validate(resourceVersion, timeout)
	if err != nil {
		return err
	}
	var reasons []error
	for i, reason := range c.askAll(version, timeout) {
		if reason != nil {
			reasons = append(reasons, fmt.Errorf("member %d: %w", i, reason))
		}
	}
	if observed := len(c.watchers) - len(reasons); observed < c.threshold {
		return fmt.Errorf("%d of %d members observed version %s, and %d must:\n%w",
			observed, len(c.watchers), version, c.threshold, errors.Join(reasons...))
	}
	return nil
}

func (c *cluster) validate(resourceVersion string, timeout time.Duration) (versioner.Version, error) {
	switch {
	case c.versioner == nil:
		return 0, tier.Invalidf("versioner", "is nil: want one such as storage.APIObjectVersioner{}")
	case slices.Contains(c.watchers, nil):
		return 0, tier.Invalidf("watchers", "one is nil: want a watcher for each member")
	case c.threshold < 1:
		return 0, tier.Invalidf("successThreshold", "is %d: want a number from 1 up", c.threshold)
	case len(c.watchers) < c.threshold:
		return 0, tier.Invalidf("successThreshold", "is %d, but there are only %d watchers", c.threshold, len(c.watchers))
	case timeout <= 0:
		return 0, tier.Invalidf("timeout", "must be above zero, such as 5s")
	}
	version, err := versioner.ParseWith(c.versioner, resourceVersion)
	if err != nil || version < versioner.FirstWrite {
		return 0, tier.Invalidf("resourceVersion", "%.40q is not the version of a write: want a whole number from 2 up", resourceVersion)
	}
	return version, nil
}

// stopGrace is how long the watches get to stop once the time is up. One that
// ignores its context is then left to end by itself, so that the caller is not held.
const stopGrace = 100 * time.Millisecond

// askAll returns each member's reason for not counting, or nil.
func (c *cluster) askAll(version versioner.Version, timeout time.Duration) []error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	type answer struct {
		member int
		reason error
	}
	answers, reasons := make(chan answer, len(c.watchers)), make([]error, len(c.watchers))
	for i, watcher := range c.watchers {
		reasons[i] = fmt.Errorf("%w: its watch hangs", observer.ErrTimeout)
		go func() { answers <- answer{i, c.ask(ctx, watcher, version)} }()
	}
	deadline, _ := ctx.Deadline()
	giveUp := time.After(time.Until(deadline.Add(stopGrace)))
	for range c.watchers {
		select {
		case a := <-answers:
			reasons[a.member] = a.reason
		case <-giveUp:
			return reasons
		}
	}
	return reasons
}

// ask watches one member from the version before, and returns nil if it shows the write.
func (c *cluster) ask(ctx context.Context, watcher rest.Watcher, version versioner.Version) error {
	w, err := watcher.Watch(ctx, &internalversion.ListOptions{
		Watch: true, ResourceVersion: (version - 1).String(),
		LabelSelector: labels.Everything(), FieldSelector: fields.Everything(),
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
