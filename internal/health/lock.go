package health

import (
	"context"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/lock"
)

// lockEvery paces the reads of the lock, which only people and alerts wait for.
const lockEvery = 5 * time.Second

// LockStatus says who holds the lock.
type LockStatus struct {
	// Host and By are empty if the record cannot be read. Since is then when it was first seen.
	Host    string    `json:"host,omitempty"`
	By      string    `json:"by,omitempty"`
	Since   time.Time `json:"since"`
	Message string    `json:"message"`
}

func (m *Monitor) followLock(ctx context.Context) {
	for pause := time.Duration(0); async.Pause(ctx, pause); {
		if pause = lockEvery; !m.readLock(ctx) {
			pause = time.Second
		}
	}
}

// readLock reports whether every tier has answered. Until then, a lock that was held is taken to be so still.
func (m *Monitor) readLock(ctx context.Context) (answered bool) {
	state := lock.Read(ctx, m.tiers)
	m.mu.Lock()
	defer m.mu.Unlock()
	unnamed := &LockStatus{Since: time.Now()}
	if m.lock != nil && m.lock.Host == "" {
		unnamed.Since = m.lock.Since
	}
	m.lockRefused = nil
	switch unseen := state.HeldUnseen(); {
	case len(state.Records) > 0:
		r := state.Records[0]
		m.lock = &LockStatus{Host: r.Holder(), By: r.By, Since: r.Since, Message: r.Held().Error()}
	case state.Refused != nil:
		m.lock, unnamed.Message = unnamed, state.Refused.Error()
	case unseen != nil:
		m.lock, unnamed.Message = unnamed, unseen.Error()
	case lock.IsForbidden(state.Unread):
		m.lock, m.lockRefused = nil, cause.LockNotRead(cause.Of(state.Unread))
	case state.Unread == nil:
		m.lock = nil
	}
	return state.Unread == nil || lock.IsForbidden(state.Unread)
}

// readLock tries until the members have been heard out.
func (s survey) readLock(ctx context.Context) {
	ctx, cancel := context.WithDeadline(ctx, s.deadline)
	defer cancel()
	for !s.Monitor.readLock(ctx) && !async.Closed(s.heard) && async.Pause(ctx, tick) {
	}
}
