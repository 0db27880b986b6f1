package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	// Past maxScopes, new namespaces of a resource share one entry. Past twice that, Wait fails.
	maxScopes = 1024
	// maxConcurrent is how many questions one Wait has open at once.
	maxConcurrent = 32
)

// Recorder notes the writes of a client-go program, so that it can wait for them before it reads.
// It never fails or holds up a write. It is safe for concurrent use; use one for each cluster.
//
// A replica applies the writes of a resource in order, so only the newest
// of each resource and namespace is kept.
type Recorder struct {
	client *Client
	policy observer.Question

	mu      sync.Mutex
	pending map[scope]writes
	// generation numbers the changes to pending, so that Wait keeps an entry that changed while it asked.
	generation uint64
	overflowed bool
}

// scope is a resource as the service spells it, and a namespace or none.
type scope struct{ resource, namespace string }

// writes is what is still to be observed in one scope.
type writes struct {
	newest written
	// needsLatest says that some write has no known version, so that only "latest" covers it.
	needsLatest bool
	// unread counts the responses whose bodies the program has not finished.
	unread     int
	generation uint64
}

// written is an object at the version of a write.
type written struct {
	name    string
	version versioner.Version
}

// NewRecorder returns a Recorder that asks c. Its questions take their Quorum, Timeout,
// Tier and WaitAll from policy, whose zero value means the service's defaults.
func NewRecorder(c *Client, policy observer.Question) *Recorder {
	return &Recorder{
		client:  c,
		policy:  observer.Question{Quorum: policy.Quorum, Timeout: policy.Timeout, Tier: policy.Tier, WaitAll: policy.WaitAll},
		pending: map[scope]writes{},
	}
}

// Wrap returns a copy of config whose clients have their writes recorded, except
// for dry runs, Leases, and requests that store nothing, such as reviews.
func (r *Recorder) Wrap(config *rest.Config) *rest.Config {
	wrapped, prefix := rest.CopyConfig(config), hostPath(config)
	wrapped.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return &transport{next: next, recorder: r, prefix: prefix}
	})
	return wrapped
}

// Wait returns nil once every write that had returned before the call is observed. Its errors
// are those of Client.Observe. What was not observed stays recorded, so Wait can be called again.
func (r *Recorder) Wait(ctx context.Context) error {
	r.mu.Lock()
	pending, overflowed := maps.Clone(r.pending), r.overflowed
	r.mu.Unlock()
	if overflowed {
		return fmt.Errorf("%w: writes to more than %d resources were waiting, and some were not recorded: Reset, and Wait more often",
			ErrTooLarge, maxScopes)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxConcurrent)
	for where, w := range pending {
		group.Go(func() error {
			if err := r.observe(ctx, where, w); err != nil {
				return fmt.Errorf("waiting for writes to %s: %w", where.resource, err)
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			if w.unread == 0 && r.pending[where].generation == w.generation {
				delete(r.pending, where)
			}
			return nil
		})
	}
	return group.Wait()
}

// Reset forgets the writes recorded so far. Use it when one can never be
// observed: its resource has been removed, or a restore has lost it.
func (r *Recorder) Reset() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.overflowed = false
	maps.DeleteFunc(r.pending, func(_ scope, w writes) bool { return w.unread == 0 })
	for where, w := range r.pending {
		r.store(where, writes{unread: w.unread})
	}
}

func (r *Recorder) observe(ctx context.Context, where scope, w writes) error {
	q := r.policy
	// The version is asked even where latest is needed too, since latest passes though a restore has lost the write.
	if w.newest.version != 0 {
		q.Claim = observer.Claim{Resource: where.resource, Namespace: where.namespace, Name: w.newest.name, Version: w.newest.version}
		switch _, err := r.client.Observe(ctx, q); {
		case errors.Is(err, observer.ErrExpired):
			// The object is newer or gone, which latest covers. An older one is a mismatch.
		case err != nil || !w.needsLatest && w.unread == 0:
			return err
		}
	}
	q.Claim = observer.Claim{Resource: where.resource, Namespace: where.namespace, Latest: true}
	q.SkipHash = !q.Hash // It gates its own writes, which takes no comparison.
	_, err := r.client.Observe(ctx, q)
	return err
}

// outcome is what a response turned out to say. The zero value is a write of unknown version.
type outcome struct {
	written
	storedNothing bool
}

// begin records a write at once, as one of unknown version. Call finish, at most once, with what is known in the end.
func (r *Recorder) begin(where scope) (finish func(outcome)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, known := r.pending[where]
	merged := !known && len(r.pending) >= maxScopes
	if merged {
		where.namespace = ""
		_, known = r.pending[where]
		if !known && len(r.pending) >= 2*maxScopes {
			r.overflowed = true
			return func(outcome) {}
		}
	}
	w := r.pending[where]
	w.unread++
	r.store(where, w)

	return func(o outcome) {
		r.mu.Lock()
		defer r.mu.Unlock()
		w := r.pending[where]
		w.unread--
		switch {
		case o.storedNothing:
		case o.version == 0 || merged:
			w.needsLatest = true
		case o.version > w.newest.version:
			w.newest = o.written
		}
		r.store(where, w)
	}
}

func (r *Recorder) store(where scope, w writes) {
	if w.unread == 0 && !w.needsLatest && w.newest.version == 0 {
		delete(r.pending, where)
		return
	}
	r.generation++
	w.generation = r.generation
	r.pending[where] = w
}
