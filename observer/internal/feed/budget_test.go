package feed

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/rvobserver/rvobserver/versioner"
)

func TestHistoriesShareABudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const room = 1000
		budget := NewHistoryBudget(int64(room * put(1, "k").size()))
		var running sync.WaitGroup
		defer running.Wait()
		// write starts a feed, and returns how many of its writes are still known.
		write := func(writes versioner.Version) (known func() int, stop context.CancelFunc) {
			m := &fakeMember{scope: Scope{Watching: true}, events: make(chan Revision)}
			f := New(Config[*fakeMember]{Dial: func(context.Context) (*fakeMember, error) { return m, nil }, Budget: budget})
			ctx, stop := context.WithCancel(t.Context())
			running.Go(func() { f.Run(ctx) })
			synctest.Wait()
			for v := range writes {
				m.events <- put(v+1, "k")
			}
			synctest.Wait()
			return func() (n int) {
				for v := range writes {
					if r, coverage := f.Session().Lookup(v + 1); coverage == Covered && r.Digest == 0 {
						t.Fatalf("version %d was dropped, and passes for one without a write", v+1)
					} else if coverage == Covered {
						n++
					}
				}
				return n
			}, stop
		}

		quiet, stopQuiet := write(100)
		defer stopQuiet()
		first, stopFirst := write(5000)
		if q, f := quiet(), first(); q != 100 || f < 800 || f > 900 {
			t.Errorf("got %d and %d, want all of the quiet one and the rest for the busy one", q, f)
		}
		second, stopSecond := write(5000)
		if q, f, s := quiet(), first(), second(); q != 100 || f < 400 || s < 400 || q+f+s > room {
			t.Errorf("got %d, %d and %d, want the busy ones to share", q, f, s)
		}
		stopFirst()
		stopSecond()
		synctest.Wait()
		third, stopThird := write(900)
		defer stopThird()
		if n := third(); n != 900 {
			t.Errorf("got %d, want the room of the sessions that have ended", n)
		}
	})
}
