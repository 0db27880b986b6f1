package client

import (
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rvobserver/rvobserver/internal/input"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

// object is what a response was about.
type object struct{ namespace, name, uid string }

// put is an object at the version of a write.
type put struct {
	object
	version versioner.Version
	// deleted is set once the object is known to be on its way out, which explains its absence.
	deleted atomic.Bool
}

// deletion is an object that must be gone or, unless final is set, going.
type deletion struct {
	object
	final bool
}

func (r *Recorder) questionAbout(resource string, o object) observer.Question {
	q := r.policy
	q.Resource, q.Namespace, q.Name = resource, o.namespace, o.name
	if q.Tier != observer.Etcd {
		q.UID = o.uid
	}
	return q
}

func (r *Recorder) observePut(ctx context.Context, resource string, p *put) error {
	q := r.questionAbout(resource, p.object)
	q.Version = p.version
	switch _, err := r.client.Observe(ctx, q); {
	case !errors.Is(err, observer.ErrExpired):
		return err
	case p.deleted.Load():
		return r.observeLatest(ctx, scope{resource, p.namespace})
	}
	// latest would pass though a restore has lost the write. A printed object needs a trace of it.
	printed, _ := json.Marshal(metav1.PartialObjectMetadata{ // None of its types can fail.
		TypeMeta: metav1.TypeMeta{Kind: resource},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: p.namespace, Name: p.name, UID: types.UID(p.uid), ResourceVersion: p.version.String(),
		},
	})
	policy := input.Request{Question: r.policy}
	_, err := r.client.ObserveInput(ctx, printed, policy.ToFields())
	return err
}

// observeDeletion fails if the object stands again, as after a restore.
func (r *Recorder) observeDeletion(ctx context.Context, resource string, d *deletion) error {
	q := r.questionAbout(resource, d.object)
	if q.UID == "" {
		return nil // Another object may have its name by now.
	}
	q.Tier, q.Latest, q.Expect, q.SkipServed = observer.APIServer, true, observer.ExpectDelete, true
	_, stillThere := r.client.Observe(ctx, q)
	if d.final || !errors.Is(stillThere, observer.ErrMismatch) {
		return stillThere
	}
	q.Expect = observer.ExpectPresent
	switch _, err := r.client.Observe(ctx, q); {
	case err == nil:
		return stillThere
	case errors.Is(err, observer.ErrMismatch):
		return nil // It waits for its finalizers or grace period.
	default:
		return err
	}
}

func (r *Recorder) observeLatest(ctx context.Context, where scope) error {
	q := r.policy
	q.Claim = observer.Claim{Resource: where.resource, Namespace: where.namespace, Latest: true}
	q.SkipHash = true // It gates its own writes, which takes no comparison.
	_, err := r.client.Observe(ctx, q)
	return err
}
