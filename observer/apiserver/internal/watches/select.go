package watches

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

// Selection is the watches that answer a question.
type Selection struct {
	// Watches has a row for each watch, and in it an entry for each replica of the view, in order.
	Watches [][]*ReplicaWatch
	// Optional holds those that were not named, and are left out if we lack the rights.
	Optional []*Watch
	// Narrowed names what has been left out.
	Narrowed []*cause.Cause
	// Wait, if set, says why there are none yet. Unlisted is set if that is for want of an answer from the replicas.
	Wait     *cause.Cause
	Unlisted bool
	// Changed is closed when the question must select again.
	Changed <-chan struct{}
}

// Select returns the watches for a claim on the replicas of a view, and starts any that it must.
func (p *Pool) Select(view *replicas.View, c tier.Claim) (Selection, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fit()
	if view.Changed != p.view.Changed {
		return Selection{Wait: cause.ReplicasChanged, Changed: view.Changed}, nil
	}
	if c.Resolved.Plural != "" {
		if w := p.watchFor(c.Resolved, c); w != nil {
			return Selection{Watches: [][]*ReplicaWatch{w.all()}, Changed: w.changed}, nil
		}
		return p.full(), nil
	}

	want, err := p.cfg.Catalog.Want(c, view)
	if err != nil || want.Wait != nil {
		return Selection{Wait: want.Wait, Unlisted: c.Resource != "", Changed: p.tidied}, err
	}
	sel := Selection{Changed: p.changed}
	var forbidden []tier.Resource
	var refused *Watch
	for i, r := range slices.Concat(want.Named, want.Optional) {
		w := p.watchFor(r, c)
		if w == nil {
			return p.full(), nil
		}
		w.inSeveral = true
		switch {
		case i >= len(want.Named) && w.forbidden() && w.Within(c.Namespace) == w.Scope:
			forbidden, refused = append(forbidden, r), w
		case i >= len(want.Named):
			sel.Optional = append(sel.Optional, w)
			fallthrough
		default:
			sel.Watches = append(sel.Watches, w.all())
		}
	}
	if len(sel.Watches) == 0 {
		sel.Watches = [][]*ReplicaWatch{refused.all()} // Its refusal is the answer.
	}
	sel.Narrowed = want.LeftOut(forbidden)
	return sel, nil
}

func (p *Pool) full() Selection {
	return Selection{Wait: cause.WatchesFull(Max), Changed: p.tidied}
}

// watchFor returns the watch that covers a resource for a claim, or nil if there is no room for one.
// The caller holds p.mu.
func (p *Pool) watchFor(r tier.Resource, c tier.Claim) *Watch {
	s := wire.Scope{Resource: r}
	wide, narrow := p.watches[s], s.Within(c.Namespace)
	if p.confined[r] && (wide == nil || wide.refused()) || p.keepsDefault && narrow == Default {
		s = narrow
	}
	w := p.watches[s]
	if w == nil {
		return p.queueFor(s)
	}
	// A bare latest is what monitoring asks of every watch, so it shows no interest in this one.
	if !c.Latest || c.Name != "" || c.Namespace != "" || p.cfg.Unlimited {
		w.lastUsed = time.Now()
	}
	if !c.Latest {
		w.activeUntil.Extend(activeFor)
	}
	return w
}

// Avoid reports whether a question that w denies can start over without it, and makes it:
// within the question's namespace or, if w is optional, without that resource.
func (p *Pool) Avoid(ctx context.Context, w *Watch, namespace string, optional bool) bool {
	narrower := w.Within(namespace) != w.Scope
	if optional && !narrower {
		tried := func(context.Context) (bool, error) { return !w.untried(), nil }
		_ = wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, tried) // Once ctx ends, the answer is not used.
	}
	if avoidable := narrower && w.refused() || optional && w.forbidden(); !avoidable {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.confined[w.Resource] = p.confined[w.Resource] || narrower
	async.Broadcast(&w.changed)
	async.Broadcast(&p.changed)
	return true
}
