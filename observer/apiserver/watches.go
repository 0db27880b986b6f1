package apiserver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rvobserver/rvobserver/internal/resource"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/feed"
)

const (
	// futileAfter is how long a watch that no replica has ever granted is kept trying.
	futileAfter = 10 * time.Second
	tidyEvery   = 250 * time.Millisecond
)

// watch is one scope on every replica. The tier's mutex guards the fields that are not atomic.
type watch struct {
	tier *Tier
	scope
	label string
	// changed ends the rosters that use it.
	changed chan struct{}
	// cells is replaced and never changed.
	cells    atomic.Pointer[[]*cell]
	lastUsed time.Time
	waiting  atomic.Int64
	// turnEnds is when it may be dropped for another though it is in use.
	turnEnds time.Time
	// granted is set once a replica has served it, and forbidden while the last to answer refuses it.
	granted, forbidden atomic.Bool
}

// watchesFor returns the watches that answer c, or what they wait for. It needs t.mu.
func (t *Tier) watchesFor(c observer.Claim) (watches []*watch, wait string, err error) {
	resources := []observer.Resource{c.Resolved}
	if c.Resource == "" {
		resources = nil
		for _, s := range t.standing {
			switch {
			case errors.Is(s.err, observer.ErrInvalid):
				// The fault is in the settings, and not in the question.
				return nil, "", errors.New("--" + s.err.Error())
			case s.err != nil:
				return nil, s.err.Error(), nil
			case s.resolved.Plural == "":
				return nil, "the configured resources are being looked up", nil
			case !c.Latest && slices.Contains(t.otherStores, resource.Store(s.resolved)):
				return nil, "", observer.Invalidf("resource", "%s are kept in another etcd, where the same version is another write: "+
					"say which resource was written (resource=configmaps), or ask the main etcd alone (tier=etcd)", s.resolved)
			case !slices.Contains(resources, s.resolved):
				resources = append(resources, s.resolved)
			}
		}
	}
	for _, r := range resources {
		s := scope{Resource: r}
		if wide := t.watches[s]; t.confined[r] && (wide == nil || wide.forbidden.Load()) {
			s = s.within(c.Namespace)
		}
		w := t.watches[s]
		switch {
		case w == nil:
			if w = t.queueFor(s); w == nil {
				return nil, fmt.Sprintf("the limit of %d watched resources is reached, and none is idle", maxWatches), nil
			}
		case !c.Latest || c.Name != "" || c.Namespace != "":
			// A bare latest is what monitoring asks of every watch, so it shows no interest in this one.
			w.lastUsed = time.Now()
		}
		watches = append(watches, w)
	}
	return watches, "", nil
}

func (t *Tier) startWatch(s scope) *watch {
	w := &watch{tier: t, scope: s, label: s.String(), changed: make(chan struct{}), lastUsed: time.Now(), turnEnds: time.Now().Add(longestTurn)}
	// Each version has its own cache, and a label must resolve to the one that it stands for.
	usual, known := t.catalog.view().entries.Find(w.label)
	ambiguous := known && usual.Resource != s.Resource
	for _, other := range t.watches {
		ambiguous = ambiguous || other.label == w.label && other.Resource != s.Resource
	}
	if ambiguous {
		w.label = s.Plural + "." + s.Version + "." + s.Group
	}
	w.cells.Store(new([]*cell))
	for _, r := range t.replicas {
		w.add(r)
	}
	t.watches[s] = w
	return w
}

func (t *Tier) dropWatch(w *watch) {
	delete(t.watches, w.scope)
	renew(&w.changed)
	for _, c := range *w.cells.Load() {
		c.stop()
	}
}

// tidyWatches drops the watches that a question started and that cannot work,
// such as that of a deleted custom resource. They would look like a sick cluster for ever.
func (t *Tier) tidyWatches(ctx context.Context) {
	for feed.Pause(ctx, tidyEvery) {
		served := t.catalog.view().entries
		t.mu.Lock()
		for _, w := range t.watches {
			if t.isStanding(w) || slices.ContainsFunc(*w.cells.Load(), func(c *cell) bool { return c.feed.Session() != nil }) {
				continue
			}
			gone := len(served) > 0 && !slices.ContainsFunc(served, func(e resource.Entry) bool { return e.Resource == w.Resource })
			futile := (!w.granted.Load() || w.forbidden.Load()) && time.Since(w.lastUsed) > futileAfter
			if (gone || futile) && w.waiting.Load() == 0 {
				t.dropWatch(w)
			}
		}
		t.moveQueue()
		renew(&t.room)
		t.mu.Unlock()
	}
}

// confine reports whether a question that w denies can start over within its namespace, and makes it.
func (w *watch) confine(namespace string) bool {
	if !w.forbidden.Load() || w.within(namespace) == w.scope {
		return false
	}
	t := w.tier
	t.mu.Lock()
	defer t.mu.Unlock()
	t.confined[w.Resource] = true
	renew(&w.changed)
	return true
}
