package watches

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

// historyBytes is some 10,000 writes, for each resource and replica.
const historyBytes = 2 << 20

// Watch is one scope on every replica.
type Watch struct {
	wire.Scope
	// Label names the resource in reports and metrics.
	Label string
	// Waiting counts the questions that are being put to it.
	Waiting atomic.Int64
	// activeUntil follows a question that memory may answer, and which then never counts as Waiting.
	activeUntil tier.Expiry
	// granted is set once a replica has served it.
	granted atomic.Bool
	// replicas is replaced, under the pool's mutex, and never changed.
	replicas atomic.Pointer[[]*ReplicaWatch]

	// The pool's mutex guards the rest.
	// changed ends the rosters that use it.
	changed chan struct{}
	// inSeveral is set once a roster has used it among others.
	inSeveral bool
	lastUsed  time.Time
	// turnEnds is when it may be dropped for another though it is in use.
	turnEnds time.Time
}

// active reports whether a question waits, or another that memory can answer is likely to come.
func (w *Watch) active() bool { return w.Waiting.Load() > 0 || !w.activeUntil.Passed() }

func (w *Watch) all() []*ReplicaWatch { return *w.replicas.Load() }

// refused reports whether any replica refuses it.
func (w *Watch) refused() bool {
	return slices.ContainsFunc(w.all(), func(rw *ReplicaWatch) bool { return rw.refuses.Load() })
}

// forbidden reports whether every replica that answers refuses it.
// One alone may be stale in the roles, as in much else.
func (w *Watch) forbidden() bool {
	return w.refused() && !slices.ContainsFunc(w.all(), func(rw *ReplicaWatch) bool {
		return !rw.refuses.Load() && rw.Feed.Down().State != tier.StateUnreachable
	})
}

func (w *Watch) untried() bool {
	return slices.ContainsFunc(w.all(), func(rw *ReplicaWatch) bool {
		return rw.Feed.Down().State == tier.StatePending
	})
}

func (w *Watch) hasSession() bool {
	return slices.ContainsFunc(w.all(), func(rw *ReplicaWatch) bool { return rw.Feed.Session() != nil })
}

// Session is one replica's cache of one resource, over one unbroken connection and watch.
type Session = feed.Session[*Source]

// ReplicaWatch is one watch on one replica.
type ReplicaWatch struct {
	Watch *Watch
	Feed  *feed.Feed[*Source]

	cfg      *Config
	host     *replicas.Host
	schedule *schedule
	// beats has room for one signal, from the schedule.
	beats    chan struct{}
	suspects suspects
	owed     owed
	// shown is how far its watches have got, over all sessions. The one that runs owns it.
	shown versioner.Version
	// refuses is set while its last answer was a 403.
	refuses atomic.Bool
	stop    context.CancelFunc
}

func startReplicaWatch(cfg *Config, w *Watch, host *replicas.Host, s *schedule) *ReplicaWatch {
	rw := &ReplicaWatch{Watch: w, cfg: cfg, host: host, schedule: s, beats: make(chan struct{}, 1)}
	rw.suspects.byKey, rw.owed.byKey = map[string]suspect{}, map[string]versioner.Version{}
	settings := feed.Config[*Source]{
		ID: tier.FeedID{
			Tier: tier.APIServer, Resource: w.Label, Namespace: w.Namespace,
			Endpoint: host.URL.String(), Instance: host.Instance,
		},
		Dial: rw.dial, Attach: func(s *Session) { s.Source.session = s }, Run: runSession,
		HistoryBytes: historyBytes, Budget: cfg.History, Beats: rw.beats, Heard: s.lastHeard, Listener: cfg.Listener,
	}
	rw.Feed = feed.New(settings)
	rw.stop = cfg.Group.Go(rw.Feed.Run)
	return rw
}
