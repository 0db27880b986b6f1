// Package sample asks on many new connections, where the replicas behind an address cannot be counted or told apart.
//
// Only first tries count, since a second may land on another replica. All who wait share a round,
// so the load does not grow with their number.
package sample

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	dialTimeout, tryTimeout = 5 * time.Second, 10 * time.Second
	// While requests keep coming, as those of a manifest do, a round waits gatherFor, up to mostGathers times.
	gatherFor, mostGathers = 100 * time.Millisecond, 8
	// mostRedials is how often one try may be cut short by a GOAWAY.
	mostRedials = 3
	// After a round the route rests, and the longer the more was tried on each connection.
	restPerRound, restPerTry = 250 * time.Millisecond, 50 * time.Millisecond
	// What a round takes over usualRound counts as rest: it has spread its load, and callers have waited through it.
	usualRound = time.Second
	// These bound a question's pause after a void round, which doubles.
	firstPause, longestPause = 250 * time.Millisecond, 4 * time.Second
)

// Conn is a new connection.
type Conn interface {
	Answered() bool
	Close()
}

// Request is what a question wants tried on each connection of a round.
type Request[C Conn] struct {
	// Requests with the same Group, unless it is empty, take turns on the connections and share the answers.
	Group string
	Try   func(context.Context, C) Answer
}

// Answer is what one try showed.
type Answer struct {
	// Err is why it failed, or what is in the way of an effect.
	Err error
	// Position is that of a cache, which then held Object under the wire.ObjectKey Key.
	Position versioner.Version
	Key      string
	Object   wire.Metadata
	// Started is as in a wire.Process.
	Started int64
}

// Route makes the rounds through one address, one at a time.
type Route[C Conn] struct {
	Dial  func(context.Context) (C, error)
	Group *async.RunGroup

	mu      sync.Mutex
	waiting []*Ticket[C]
	running bool
}

// Ticket is a request's place in a round.
type Ticket[C Conn] struct {
	Request[C]
	abandoned <-chan struct{}
	// answers is set once done is closed.
	done    chan struct{}
	answers []Answer
}

// Join enters a request for the next round, whose tries all begin after the call. The end of ctx withdraws it.
func (r *Route[C]) Join(ctx context.Context, request Request[C]) *Ticket[C] {
	t := &Ticket[C]{Request: request, abandoned: ctx.Done(), done: make(chan struct{})}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.waiting = append(r.waiting, t); !r.running {
		r.running = true
		r.Group.Go(r.run)
	}
	return t
}

// Answers returns one for each connection. The caller must not change them.
func (t *Ticket[C]) Answers(ctx context.Context) ([]Answer, error) {
	select {
	case <-t.done:
		return t.answers, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (t *Ticket[C]) wanted() bool { return !async.Closed(t.abandoned) }

// Insist calls round until it has passed, or fails. After a void round it takes two passes in a row:
// otherwise each further round would add to the chance that one misses the stale replica.
func Insist(ctx context.Context, round func() (passed bool, _ error)) error {
	for needed, pause := 1, firstPause; needed > 0; {
		switch passed, err := round(); {
		case err != nil:
			return err
		case passed:
			needed--
		case async.Pause(ctx, pause):
			needed, pause = 2, min(2*pause, longestPause)
		default:
			return ctx.Err()
		}
	}
	return nil
}

func (r *Route[C]) run(ctx context.Context) {
	// Requests for a later round have gathered during the one before. Among many callers they never stop coming.
	for gathers := mostGathers; ctx.Err() == nil && r.keepRunning(); gathers = 1 {
		start := time.Now()
		tries := r.round(ctx, gathers)
		rested := max(time.Since(start)-usualRound, 0)
		async.Pause(ctx, restPerRound+time.Duration(tries)*restPerTry-rested)
	}
}

func (r *Route[C]) keepRunning() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.running = slices.ContainsFunc(r.waiting, (*Ticket[C]).wanted)
	if !r.running {
		r.waiting = nil
	}
	return r.running
}

// round returns how many tries each connection had.
func (r *Route[C]) round(ctx context.Context, gathers int) int {
	start := time.Now()
	// Requests come a round trip apart. The quickest dial shows how long that is: the others may wait for a replica that starts.
	quickest := sync.OnceValue(func() time.Duration { return time.Since(start) })
	lanes := async.Map(make([]struct{}, tier.SampleSize), func(struct{}) *lane[C] {
		l := &lane[C]{dial: r.Dial}
		l.connect(ctx)
		quickest()
		return l
	})
	groups := r.gather(ctx, gathers, max(gatherFor, min(quickest()/2, time.Second)))
	answers := make([][]Answer, len(groups))
	for g := range groups {
		answers[g] = make([]Answer, len(lanes))
	}
	var trying sync.WaitGroup
	for i, l := range lanes {
		trying.Go(func() {
			defer l.close()
			// Each begins with another group, so that the caches that must be advanced are so at once.
			for n := range groups {
				g := (i + n) % len(groups)
				if slices.ContainsFunc(groups[g], (*Ticket[C]).wanted) {
					answers[g][i] = l.try(ctx, groups[g][i%len(groups[g])].Request, mostRedials)
				} else {
					answers[g][i].Err = context.Canceled
				}
			}
		})
	}
	trying.Wait()
	for g, group := range groups {
		for _, t := range group {
			t.answers = answers[g]
			close(t.done)
		}
	}
	return len(groups)
}

// gather takes the requests that wait, by group. It holds up no question that is alone.
func (r *Route[C]) gather(ctx context.Context, most int, pause time.Duration) (groups [][]*Ticket[C]) {
	const alone = 2 // One may ask for the replicas' starts too.
	r.mu.Lock()
	defer r.mu.Unlock()
	for seen, i := alone, 0; len(r.waiting) > seen && i < most; i++ {
		seen = len(r.waiting)
		r.mu.Unlock()
		async.Pause(ctx, pause)
		r.mu.Lock()
	}
	index := map[string]int{}
	for _, t := range r.waiting {
		switch g, known := index[t.Group]; {
		case !t.wanted():
		case known && t.Group != "":
			groups[g] = append(groups[g], t)
		default:
			index[t.Group], groups = len(groups), append(groups, []*Ticket[C]{t})
		}
	}
	r.waiting = nil
	return groups
}
