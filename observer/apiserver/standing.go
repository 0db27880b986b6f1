package apiserver

import (
	"context"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/feed"
)

// standing is a resource of Config.Resources. The tier's mutex guards it.
type standing struct {
	spelling string
	resolved observer.Resource
	err      error
}

func (t *Tier) isStanding(w *watch) bool {
	return w.namespace == "" && slices.ContainsFunc(t.standing, func(s *standing) bool { return s.resolved == w.Resource })
}

// keepStanding keeps a configured resource watched, also one that is defined later or anew.
func (t *Tier) keepStanding(ctx context.Context, s *standing) {
	for {
		resolveCtx, cancel := context.WithTimeout(ctx, observer.DefaultTimeout)
		c, err := t.Resolve(resolveCtx, observer.Claim{Resource: s.spelling})
		cancel()
		if err == nil && c.Resolved.Version == "" {
			err = unresolved(c, nil)
		}

		t.mu.Lock()
		if err != nil && s.resolved.Plural == "" {
			s.err = err
		} else if err == nil && c.Resolved != s.resolved {
			s.resolved, s.err = c.Resolved, nil
			if wide := (scope{Resource: s.resolved}); t.watches[wide] == nil {
				t.makeRoom()
				t.startWatch(wide)
			}
			t.announce()
		}
		t.mu.Unlock()
		if !feed.Pause(ctx, 2*time.Second) {
			return
		}
	}
}
