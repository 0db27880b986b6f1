package sample

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
)

var errStale = errors.New("stale")

// balancer picks evenly among its replicas, of which the first few are stale.
type balancer struct {
	replicas, stale int
	perRequest      bool

	mu     sync.Mutex
	random *rand.Rand
}

func (b *balancer) picksStale() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.random.IntN(b.replicas) < b.stale
}

type conn struct{ stale bool }

func (conn) Answered() bool { return true }

func (conn) Close() {}

// passes waits for a yes for as long as check does by default.
func (b *balancer) passes(t *testing.T) bool {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	var group async.RunGroup
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() { group.Run(ctx) })
	route := &Route[conn]{Group: &group, Dial: func(context.Context) (conn, error) { return conn{b.picksStale()}, nil }}
	request := Request[conn]{Try: func(_ context.Context, c conn) (a Answer) {
		if b.perRequest && b.picksStale() || !b.perRequest && c.stale {
			a.Err = errStale
		}
		return a
	}}
	return Insist(ctx, func() (bool, error) {
		answers, err := route.Join(ctx, request).Answers(ctx)
		return !slices.ContainsFunc(answers, func(a Answer) bool { return a.Err != nil }), err
	}) == nil
}

func TestOneStaleReplicaBehindAnEvenBalancer(t *testing.T) {
	const runs = 200
	for _, perRequest := range []bool{false, true} {
		for _, replicas := range []int{2, 3, 5} {
			for stale, want := range []int{runs, 0} {
				t.Run(fmt.Sprintf("%d of %d, per request %v", stale, replicas, perRequest), func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) {
						b := &balancer{replicas: replicas, stale: stale, perRequest: perRequest}
						b.random = rand.New(rand.NewPCG(1, 2))
						yeses := 0
						for range runs {
							if b.passes(t) {
								yeses++
							}
						}
						if yeses != want {
							t.Errorf("%d of %d runs gave a yes, want %d", yeses, runs, want)
						}
					})
				})
			}
		}
	}
}

func TestALuckyRoundAfterAVoidOneIsNotEnough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, rounds := range [][]bool{{true}, {false, true, true}, {false, true, false, true, true}} {
			made := 0
			err := Insist(t.Context(), func() (bool, error) {
				made++
				return rounds[made-1], nil
			})
			if err != nil || made != len(rounds) {
				t.Errorf("of the rounds %v it made %d: %v", rounds, made, err)
			}
		}
	})
}

// steadily asks for five seconds, and gives check the time of each question and how long it waited.
func steadily(t *testing.T, dial func(context.Context) (conn, error), check func(asked, waited time.Duration)) {
	ctx, cancel := context.WithCancel(t.Context())
	var group async.RunGroup
	var running, asking sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() { group.Run(ctx) })
	route := &Route[conn]{Group: &group, Dial: dial}
	request := Request[conn]{Group: "one", Try: func(context.Context, conn) (a Answer) { return a }}
	for start := time.Now(); time.Since(start) < 5*time.Second; time.Sleep(30 * time.Millisecond) {
		joined, ticket := time.Now(), route.Join(ctx, request)
		asking.Go(func() {
			if _, err := ticket.Answers(ctx); err != nil {
				t.Error(err)
			}
			check(joined.Sub(start), time.Since(joined))
		})
	}
	asking.Wait()
}

func TestSteadyCallersHoldUpOnlyTheFirstRound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		steadily(t, func(context.Context) (conn, error) { return conn{}, nil }, func(asked, waited time.Duration) {
			if asked > time.Second && waited > time.Second/2 {
				t.Errorf("a caller waited %v", waited)
			}
		})
	})
}

func TestAReplicaThatStartsIsNotTakenForOneFarAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		serves := time.Now().Add(2 * time.Second)
		var dials atomic.Int64
		steadily(t, func(context.Context) (conn, error) {
			if dials.Add(1)%2 == 0 {
				time.Sleep(time.Until(serves))
			}
			return conn{}, nil
		}, func(asked, waited time.Duration) {
			if asked > 2*time.Second && waited > time.Second {
				t.Errorf("a caller waited %v after the replica had started", waited)
			}
		})
	})
}

func TestOnlyAQuickRoundIsFollowedByARest(t *testing.T) {
	for takes, want := range map[time.Duration]time.Duration{usualRound / 2: restPerRound + restPerTry, 2 * usualRound: 0} {
		synctest.Test(t, func(t *testing.T) {
			var group async.RunGroup
			go group.Run(t.Context())
			route := &Route[conn]{Group: &group, Dial: func(context.Context) (conn, error) { return conn{}, nil }}
			request := Request[conn]{Try: func(ctx context.Context, _ conn) (a Answer) {
				async.Pause(ctx, takes)
				return a
			}}
			start := time.Now()
			route.Join(t.Context(), request)
			synctest.Wait()
			_, err := route.Join(t.Context(), request).Answers(t.Context())
			if rest := time.Since(start) - 2*takes; err != nil || rest != want {
				t.Errorf("after a round of %v it rested %v, want %v: %v", takes, rest, want, err)
			}
		})
	}
}
