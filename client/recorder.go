package client

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/rvobserver/rvobserver/internal/core/writelog"
	"github.com/rvobserver/rvobserver/observer"
)

const (
	// Past maxScopes, new namespaces of a resource share one entry. Past twice that, Wait fails.
	maxScopes = 1024
	// maxConcurrent is how many questions one Wait has open at once.
	maxConcurrent = 32
)

// Recorder notes the writes of a client-go program, so that it can wait for them before it reads.
// It never fails or holds up a write. It is safe for concurrent use; use one for each cluster.
type Recorder struct {
	client *Client
	policy observer.Question

	mu      sync.Mutex
	pending map[scope]*writes
	// generation numbers the changes to pending, so that Wait keeps needsLatest if a write came while it asked.
	generation uint64
	overflowed bool
}

// scope is a resource as the service spells it, and a namespace or none.
type scope struct{ resource, namespace string }

// writes is what is still to be observed in one scope.
type writes struct {
	puts      writelog.Log[put]
	deletions writelog.Log[deletion]
	// needsLatest says that some write has no known version, so that only "latest" covers it.
	needsLatest bool
	// unread counts the responses whose bodies the program has not finished.
	unread     int
	generation uint64
}

// NewRecorder returns a Recorder that asks c. Its questions take their Quorum, Timeout,
// Tier and WaitAll from policy, whose zero value means the service's defaults.
func NewRecorder(c *Client, policy observer.Question) *Recorder {
	return &Recorder{
		client:  c,
		policy:  observer.Question{Quorum: policy.Quorum, Timeout: policy.Timeout, Tier: policy.Tier, WaitAll: policy.WaitAll},
		pending: map[scope]*writes{},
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
	steps, overflowed := r.steps()
	if overflowed {
		return fmt.Errorf("%w: writes to more than %d resources were waiting, and some were not recorded: Reset, and Wait more often",
			ErrTooLarge, maxScopes)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxConcurrent)
	for _, s := range steps {
		group.Go(func() error {
			if err := s.observe(ctx); err != nil {
				return fmt.Errorf("waiting for writes to %s: %w", s.where.resource, err)
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			if w := r.pending[s.where]; w != nil {
				s.forget(w)
				r.dropIfEmpty(s.where)
			}
			return nil
		})
	}
	return group.Wait()
}

// step is one thing that Wait has to see. forget runs under the mutex, once it has.
type step struct {
	where   scope
	observe func(context.Context) error
	forget  func(*writes)
}

func (r *Recorder) steps() (all []step, overflowed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for where, w := range r.pending {
		for _, p := range w.puts.All() {
			observe := func(ctx context.Context) error { return r.observePut(ctx, where.resource, p) }
			all = append(all, step{where, observe, func(w *writes) { w.puts.Remove(p) }})
		}
		for _, d := range w.deletions.All() {
			observe := func(ctx context.Context) error { return r.observeDeletion(ctx, where.resource, d) }
			all = append(all, step{where, observe, func(w *writes) { w.deletions.Remove(d) }})
		}
		if asked := w.generation; w.needsLatest || w.unread > 0 {
			observe := func(ctx context.Context) error { return r.observeLatest(ctx, where) }
			forget := func(w *writes) { w.needsLatest = w.needsLatest && w.generation != asked }
			all = append(all, step{where, observe, forget})
		}
	}
	return all, r.overflowed
}

// Reset forgets the writes recorded so far. Use it when one can never be
// observed: its resource has been removed, or a restore has lost it.
func (r *Recorder) Reset() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.overflowed = false
	maps.DeleteFunc(r.pending, func(_ scope, w *writes) bool {
		*w = writes{unread: w.unread}
		return w.unread == 0
	})
}

// outcome is what a response turned out to say. The zero value is a write of unknown version.
type outcome struct {
	put           *put
	deletions     []deletion
	storedNothing bool
}

// begin records a write at once, as one of unknown version. Call finish, at most once, with what is known in the end.
func (r *Recorder) begin(where scope) (finish func(outcome)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	namespace := where.namespace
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
	if !known {
		r.pending[where] = &writes{}
	}
	w := r.pending[where]
	w.unread++

	return func(o outcome) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.generation++
		w.unread, w.generation = w.unread-1, r.generation
		w.add(o, namespace)
		covered := o.put != nil && len(o.deletions) == 0 && !merged
		w.needsLatest = w.needsLatest || !covered && !o.storedNothing
		r.dropIfEmpty(where)
	}
}

// add takes the namespace of the request, for a response that has none.
func (w *writes) add(o outcome, namespace string) {
	if p := o.put; p != nil {
		p.namespace = cmp.Or(p.namespace, namespace)
		w.puts.Add(p, p.version)
	}
	for _, d := range o.deletions {
		d.namespace = cmp.Or(d.namespace, namespace)
		w.deletions.Add(&d, 0)
		for _, p := range w.puts.All() {
			if p.object == d.object {
				p.deleted.Store(true)
			}
		}
	}
}

func (r *Recorder) dropIfEmpty(where scope) {
	if w := r.pending[where]; w.unread == 0 && !w.needsLatest && w.puts.Empty() && w.deletions.Empty() {
		delete(r.pending, where)
	}
}
