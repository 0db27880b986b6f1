package health

import (
	"maps"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

// Something that flaps gets logBurst lines, and then one for each logEvery.
const (
	logBurst = 6
	logEvery = time.Minute
)

// changeLog writes a line for each change of a member's state, and of the canary's.
type changeLog struct {
	log     *zap.Logger
	members map[memberID]*loggedState
	canary  loggedState
}

type memberID struct {
	tier        observer.TierName
	store, name string
}

// loggedState is the state of a member or the canary, and what was last logged of it.
type loggedState struct {
	logged, last observer.State
	// changes counts those since the last line.
	changes int
	limit   *rate.Limiter
}

func newChangeLog(log *zap.Logger, cluster string) *changeLog {
	return &changeLog{log: log.With(zap.String("cluster", cluster)), members: map[memberID]*loggedState{}}
}

// change returns the fields of the line that is due, or nil. A change that the limit
// holds back is logged later, if it lasts.
func (s *loggedState) change(state observer.State, now time.Time) []zap.Field {
	if s.limit == nil {
		s.limit = rate.NewLimiter(rate.Every(logEvery), logBurst)
	}
	if state != s.last {
		s.last = state
		s.changes++
	}
	if state == s.logged || !s.limit.AllowN(now, 1) {
		return nil
	}
	fields := []zap.Field{zap.String("state", string(state)), optional("was", string(s.logged))}
	if s.changes > 1 {
		fields = append(fields, zap.Int("changesNotLogged", s.changes-1))
	}
	s.logged, s.changes = state, 0
	return fields
}

func (c *changeLog) note(status Status) {
	type worstState struct {
		MemberStatus
		resource string
	}
	worst := map[memberID]worstState{}
	for _, t := range status.Tiers {
		for _, m := range t.Members {
			id := memberID{tier: t.Tier, name: m.Name}
			if t.Tier == observer.Etcd {
				id.store = t.Resource
			}
			// A resource that is still being tried says nothing against the others.
			old, known := worst[id]
			if !known || m.State != observer.StatePending && (old.State == observer.StatePending || tier.Worse(m.State, old.State)) {
				worst[id] = worstState{m, t.Resource}
			}
		}
	}
	for id, m := range worst {
		if m.State == observer.StatePending {
			continue
		}
		if c.members[id] == nil {
			c.members[id] = &loggedState{}
		}
		if fields := c.members[id].change(m.State, status.Time); fields != nil {
			if m.State == StateCurrent && id.store == "" {
				m.resource = ""
			}
			c.write(m.State == StateCurrent, "member state changed", append(id.fields(m.resource), fields...), m.Message)
		}
	}
	maps.DeleteFunc(c.members, func(id memberID, _ *loggedState) bool {
		_, stays := worst[id]
		if !stays {
			c.log.Info("member is no longer listed", id.fields(id.store)...)
		}
		return !stays
	})
	c.noteCanary(status)
}

func (c *changeLog) noteCanary(status Status) {
	canary := status.Canary
	if canary == nil || canary.LastRun.IsZero() {
		return
	}
	if fields := c.canary.change(observer.State(canary.Verdict), status.Time); fields != nil {
		c.write(canary.OK, "canary verdict changed", fields, canary.Message)
	}
}

func (c *changeLog) write(good bool, message string, fields []zap.Field, cause string) {
	level := zap.WarnLevel
	if good {
		level = zap.InfoLevel
	}
	c.log.Log(level, message, append(fields, optional("cause", cause))...)
}

func (id memberID) fields(resource string) []zap.Field {
	return []zap.Field{zap.String("tier", string(id.tier)), zap.String("member", id.name), optional("resource", resource)}
}

func optional(key, value string) zap.Field {
	if value == "" {
		return zap.Skip()
	}
	return zap.String(key, value)
}
