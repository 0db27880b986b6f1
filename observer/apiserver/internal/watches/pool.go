// Package watches keeps a bounded pool of watches, each of one resource on every replica, and audits their caches.
package watches

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/async"
	"github.com/rvobserver/rvobserver/internal/cause"
	"github.com/rvobserver/rvobserver/internal/resource"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/catalog"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/observer/feed"
)

const (
	// futileAfter is how long a watch that no replica has ever granted is kept trying.
	futileAfter = 10 * time.Second
	tidyEvery   = 250 * time.Millisecond
	// resolveEvery is how often a configured resource is looked up, since it may be defined later or anew.
	resolveEvery = 2 * time.Second
)

// Config describes a Pool.
type Config struct {
	Replicas *replicas.Set
	Catalog  *catalog.Catalog
	Group    *async.RunGroup
	// Resources are watched from the start, and stand in when a question names none.
	Resources []string
	// OtherStores name the resources that are kept in another etcd.
	OtherStores []string
	// Direct keeps sessions, but opens no watch on them.
	Direct   bool
	Listener feed.Listener
}

// Pool is the watches of one cluster.
type Pool struct {
	cfg Config

	mu sync.Mutex
	// view is the membership that the watches were last fitted to.
	view       *replicas.View
	marks      map[*replicas.Host]*aheadMarks
	configured []Configured
	watches    map[wire.Scope]*Watch
	// queue holds the scopes that wait for a place among the watches.
	queue map[wire.Scope]ticket
	// confined holds the resources that we may not read in all namespaces at once.
	confined map[observer.Resource]bool
	// tidied is closed when a question that waits for a watch should ask again.
	tidied chan struct{}
}

// Configured is a resource of Config.Resources. Until it is resolved, Err may say why not.
type Configured struct {
	Spelling string
	Resolved observer.Resource
	Err      error
}

// New returns a pool, which starts to watch once the group runs.
func New(cfg Config) *Pool {
	p := &Pool{
		cfg: cfg, view: &replicas.View{}, tidied: make(chan struct{}),
		watches: map[wire.Scope]*Watch{}, queue: map[wire.Scope]ticket{}, confined: map[observer.Resource]bool{},
	}
	for i, spelling := range cfg.Resources {
		p.configured = append(p.configured, Configured{Spelling: spelling})
		cfg.Group.Go(func(ctx context.Context) { p.keepConfigured(ctx, &p.configured[i]) })
	}
	cfg.Group.Go(p.run)
	return p
}

// Selection is the watches that answer a question.
type Selection struct {
	// Watches has a row for each watch, and in it an entry for each replica of the view, in order.
	Watches [][]*ReplicaWatch
	// Wait, if not empty, says why there are none yet.
	Wait string
	// Changed is closed when the question must select again.
	Changed <-chan struct{}
}

// Select returns the watches for a claim on the replicas of a view, and starts one if need be.
func (p *Pool) Select(view *replicas.View, c observer.Claim) (Selection, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fit()
	if view.Changed != p.view.Changed {
		return Selection{Wait: "the replicas have just changed", Changed: view.Changed}, nil
	}
	resources, wait, err := p.resourcesOf(c)
	sel := Selection{Wait: wait, Changed: p.tidied}
	for _, r := range resources {
		s := wire.Scope{Resource: r}
		if wide := p.watches[s]; p.confined[r] && (wide == nil || wide.forbidden.Load()) {
			s = s.Within(c.Namespace)
		}
		w := p.watches[s]
		switch {
		case w == nil:
			if w = p.queueFor(s); w == nil {
				return Selection{Wait: fmt.Sprintf("the limit of %d watched resources is reached, and none is idle", Max), Changed: p.tidied}, nil
			}
		case !c.Latest || c.Name != "" || c.Namespace != "":
			// A bare latest is what monitoring asks of every watch, so it shows no interest in this one.
			w.lastUsed = time.Now()
		}
		// Several are all configured, and those end their questions together.
		sel.Watches, sel.Changed = append(sel.Watches, w.all()), w.changed
	}
	return sel, err
}

// Tidied returns a channel that is closed within a moment, for a question that must ask again.
func (p *Pool) Tidied() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.tidied
}

// resourcesOf returns the claim's resource or else the configured ones, or what they wait for. The caller holds p.mu.
func (p *Pool) resourcesOf(c observer.Claim) (resources []observer.Resource, wait string, err error) {
	if c.Resource != "" {
		return []observer.Resource{c.Resolved}, "", nil
	}
	for _, r := range p.configured {
		switch {
		case errors.Is(r.Err, observer.ErrInvalid):
			// The fault is in the settings, so the question is not called invalid.
			return nil, "", cause.New("--%s", r.Err.Error())
		case r.Err != nil:
			return nil, r.Err.Error(), nil
		case r.Resolved.Plural == "":
			return nil, "the configured resources are being looked up", nil
		case !c.Latest && slices.Contains(p.cfg.OtherStores, resource.Store(r.Resolved)):
			return nil, "", observer.Invalidf("resource", "%s", cause.InOtherStore(r.Resolved.String()))
		case !slices.Contains(resources, r.Resolved):
			resources = append(resources, r.Resolved)
		}
	}
	return resources, "", nil
}

// Confine reports whether a question that w denies can start over within its namespace, and makes it.
func (p *Pool) Confine(w *Watch, namespace string) bool {
	if !w.forbidden.Load() || w.Within(namespace) == w.Scope {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.confined[w.Resource] = true
	async.Broadcast(&w.changed)
	return true
}

// Snapshot is the pool at one moment.
type Snapshot struct {
	View       *replicas.View
	Configured []Configured
	// Watches is as in a Selection, by label.
	Watches [][]*ReplicaWatch
}

// Snapshot has the configured watches. With all, it also has the others that bear on the cluster's health:
// a watch of one namespace does not, nor one that we lack the rights for.
func (p *Pool) Snapshot(all bool) Snapshot {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fit()
	s := Snapshot{View: p.view, Configured: slices.Clone(p.configured)}
	for _, w := range slices.SortedFunc(maps.Values(p.watches), func(a, b *Watch) int { return strings.Compare(a.Label, b.Label) }) {
		if p.isConfigured(w) || all && w.Namespace == "" && w.granted.Load() && !w.forbidden.Load() {
			s.Watches = append(s.Watches, w.all())
		}
	}
	return s
}

// Len counts all that is watched.
func (p *Pool) Len() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.watches)
}

// run follows the membership, and tidies.
func (p *Pool) run(ctx context.Context) {
	for ctx.Err() == nil {
		p.mu.Lock()
		p.fit()
		p.dropFutile()
		p.moveQueue()
		async.Broadcast(&p.tidied)
		changed := p.view.Changed
		p.mu.Unlock()
		select {
		case <-changed:
		case <-time.After(tidyEvery):
		case <-ctx.Done():
		}
	}
}

// fit brings the watches into line with the membership. The caller holds p.mu, as for all below.
func (p *Pool) fit() {
	last := p.view
	p.view = p.cfg.Replicas.View()
	if p.view.Changed == last.Changed {
		return
	}
	marks := map[*replicas.Host]*aheadMarks{}
	for _, r := range p.view.Replicas {
		marks[r.Host] = cmp.Or(p.marks[r.Host], &aheadMarks{byResource: map[observer.Resource]aheadMark{}})
	}
	p.marks = marks
	for _, w := range p.watches {
		p.setReplicas(w, p.view.Replicas)
	}
	p.restartQuestions()
}

func (p *Pool) restartQuestions() {
	async.Broadcast(&p.tidied)
	for _, w := range p.watches {
		async.Broadcast(&w.changed)
	}
}

// setReplicas starts and stops the feeds of w so that it has one for each of those replicas.
func (p *Pool) setReplicas(w *Watch, wanted []replicas.Replica) {
	var next []*ReplicaWatch
	for _, r := range wanted {
		if i := slices.IndexFunc(w.all(), func(rw *ReplicaWatch) bool { return rw.host == r.Host }); i >= 0 {
			next = append(next, w.all()[i])
		} else {
			next = append(next, startReplicaWatch(&p.cfg, w, r.Host, p.marks[r.Host]))
		}
	}
	for _, rw := range w.all() {
		if !slices.Contains(next, rw) {
			rw.stop()
		}
	}
	w.replicas.Store(&next)
}

func (p *Pool) start(s wire.Scope) {
	w := &Watch{Scope: s, Label: s.String(), changed: make(chan struct{}), lastUsed: time.Now(), turnEnds: time.Now().Add(longestTurn)}
	// Each version has its own cache, and a label must resolve to the one that it stands for.
	usual, known := p.cfg.Catalog.Entries().Find(w.Label)
	ambiguous := known && usual.Resource != s.Resource
	for _, other := range p.watches {
		ambiguous = ambiguous || other.Label == w.Label && other.Resource != s.Resource
	}
	if ambiguous {
		w.Label = s.Plural + "." + s.Version + "." + s.Group
	}
	w.replicas.Store(new([]*ReplicaWatch))
	p.setReplicas(w, p.view.Replicas)
	p.watches[s] = w
}

func (p *Pool) drop(w *Watch) {
	delete(p.watches, w.Scope)
	async.Broadcast(&w.changed)
	p.setReplicas(w, nil)
}

// dropFutile drops the watches that a question started and that cannot work,
// such as that of a deleted custom resource. They would look like a sick cluster for ever.
func (p *Pool) dropFutile() {
	served := p.cfg.Catalog.Entries()
	for _, w := range p.watches {
		if p.isConfigured(w) || w.sessions() > 0 || w.Waiting.Load() > 0 {
			continue
		}
		gone := len(served) > 0 && !slices.ContainsFunc(served, func(e resource.Entry) bool { return e.Resource == w.Resource })
		if gone || (!w.granted.Load() || w.forbidden.Load()) && time.Since(w.lastUsed) > futileAfter {
			p.drop(w)
		}
	}
}

func (p *Pool) isConfigured(w *Watch) bool {
	return w.Namespace == "" && slices.ContainsFunc(p.configured, func(r Configured) bool { return r.Resolved == w.Resource })
}

// keepConfigured keeps a configured resource watched. It takes p.mu itself.
func (p *Pool) keepConfigured(ctx context.Context, r *Configured) {
	for {
		resolveCtx, cancel := context.WithTimeout(ctx, observer.DefaultTimeout)
		c, err := p.cfg.Catalog.Resolve(resolveCtx, observer.Claim{Resource: r.Spelling})
		cancel()
		if err == nil && c.Resolved.Version == "" {
			err = catalog.Unresolved(r.Spelling, nil)
		}

		p.mu.Lock()
		if err != nil && r.Resolved.Plural == "" {
			r.Err = err
		} else if err == nil && c.Resolved != r.Resolved {
			r.Resolved, r.Err = c.Resolved, nil
			if wide := (wire.Scope{Resource: r.Resolved}); p.watches[wide] == nil {
				p.makeRoom()
				p.start(wide)
			}
			p.restartQuestions()
		}
		p.mu.Unlock()
		if !feed.Pause(ctx, resolveEvery) {
			return
		}
	}
}
