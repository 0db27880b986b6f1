package feed

import (
	"context"
	"maps"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// reconnectWithin is how long after its last answer a member with a lost connection is Reconnecting.
const reconnectWithin = 3 * time.Second

func (f *Feed[S]) tell(e tier.FeedEvent) {
	if f.cfg.Listener != nil {
		e.Feed = f.cfg.ID
		f.cfg.Listener(e)
	}
}

// Status never waits on the member.
func (f *Feed[S]) Status() tier.FeedStatus {
	now := f.now.Load()
	st := tier.FeedStatus{FeedID: f.cfg.ID, Events: f.events.Load(), LastHeard: now.lastHeard}
	st.Restarts = maps.Clone(now.restarts)
	e, transient := now.down.Evidence(), now.down.Transient
	if s := now.session; s != nil {
		e = s.Check(tier.Evidence{})
		transient = e.State != "" && s.ctx.Err() != nil && asBreak(context.Cause(s.ctx)).Transient
		st.Position, st.Shown, st.LastHeard = s.Position(), s.shown.Version(), s.heard()
	}
	st.Up, st.Tried = e.State == "", e.State != tier.StatePending
	st.Reconnecting = transient && time.Since(st.LastHeard) < reconnectWithin
	st.State, st.Cause = e.State, e.Cause
	return st
}
