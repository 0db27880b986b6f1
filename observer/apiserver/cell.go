package apiserver

import (
	"context"
	"slices"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/feed"
)

// historyBytes is some 10,000 writes, for each resource and replica.
const historyBytes = 2 << 20

type session = feed.Session[*source]

// cell is one watch on one replica.
type cell struct {
	watch   *watch
	replica *replica
	feed    *feed.Feed[*source]
	stop    context.CancelFunc
}

// add and remove need t.mu.
func (w *watch) add(r *replica) {
	c := &cell{watch: w, replica: r}
	cfg := feed.Config[*source]{
		ID:   feed.ID{Tier: observer.APIServer, Resource: w.label, Endpoint: r.url.String()},
		Dial: c.dial, Tend: tend, HistoryBytes: historyBytes,
	}
	// A namespace is a caller's text, which may not reach a metric.
	if w.namespace == "" {
		cfg.Listener = w.tier.cfg.Listener
	}
	c.feed = feed.New(cfg)
	c.stop = w.tier.crew.start(c.feed.Run)
	cells := append(slices.Clone(*w.cells.Load()), c)
	w.cells.Store(&cells)
}

func (w *watch) remove(r *replica) {
	w.cellOf(r).stop()
	cells := slices.DeleteFunc(slices.Clone(*w.cells.Load()), func(c *cell) bool { return c.replica == r })
	w.cells.Store(&cells)
}

func (w *watch) cellOf(r *replica) *cell {
	cells := *w.cells.Load()
	return cells[slices.IndexFunc(cells, func(c *cell) bool { return c.replica == r })]
}

// divergence says why nothing that a session shows can count. It is empty for a sound one.
func (c *cell) divergence(src *source) string {
	if src.ahead.Err() != nil {
		return "its cache holds writes that its etcd has lost, as after a restore: restart this replica"
	}
	if src.cluster == "" {
		return ""
	}
	ours, others := 1, 0
	for _, peer := range *c.watch.cells.Load() {
		switch s := peer.feed.Session(); {
		case peer == c || s == nil || s.Source.cluster == "":
		case s.Source.cluster == src.cluster:
			ours++
		default:
			others++
		}
	}
	if others >= ours {
		return "it is of another cluster than the other replicas: its namespace kube-system has another uid"
	}
	return ""
}

// stand returns evidence as it holds now, under the rules that bind every answer of a cache.
func (c *cell) stand(src *source, e observer.Evidence) observer.Evidence {
	if why := c.divergence(src); why != "" {
		return observer.Evidence{State: observer.StateDiverged, Message: why}
	}
	switch e.State {
	case observer.StateObserved, observer.StateMismatch, observer.StateExpired:
		if !src.audited() {
			return observer.Evidence{State: observer.StateBehind, Target: e.Target, Message: unaudited}
		}
	}
	if e.State == observer.StateObserved {
		e.ID = src.id
	}
	return e
}
