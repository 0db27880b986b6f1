package main

import (
	"context"
	"math"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/test/campaign/judge"
)

const (
	keyPace, objectPace = 25 * time.Millisecond, 100 * time.Millisecond
	writeTimeout        = time.Second
	// Each asker has at most burstsInFlight, so a starved machine is asked less and is not flooded.
	burstsInFlight = 4
	// mostWaiting bounds the questions that wait out a fault. They hold up no asker.
	mostWaiting = 64
	// After fullPaceBursts without a change, the work slows by idleSlowdown, to leave CPU for a starting server.
	fullPaceBursts, idleSlowdown = 120, 3
	// commandPace spaces out the questions that each take a process.
	commandPace = 500 * time.Millisecond
)

// A workload writes through every intact member and replica, and asks about each write at once.
type workload struct {
	rec   *recorder
	reads *readers
	plane *plane
	pool  pool
	// writers has one for each intact member and its replica. The injector uses them too, on keys of its own.
	writers []writer
	// writes holds the writers back while it is shut.
	writes link.Gate

	url     string
	client  *http.Client
	waiting chan struct{}
	command command

	// burstsLeft counts down the bursts that are left at full pace.
	burstsLeft atomic.Int64
	// throttle is by how much less is asked, so that the machine seldom stalls.
	throttle throttle
	// patient is the least timeout of a question that should pass.
	patient time.Duration
	// lastPutOff is when the service last said that it has put off a comparison.
	lastPutOff atomic.Int64

	stopAsking, stopWriting context.CancelFunc
	asking, writing         sync.WaitGroup

	mu sync.Mutex
	// While silent, nothing is asked.
	faulty, silent bool
	// oneDown names the etcd member that is out, in a fault in which the others must still pass.
	oneDown string
	// commandDue is when the next question may go through the command.
	commandDue time.Duration
	// mustPass holds the questions since the last drain that should pass.
	mustPass *sync.WaitGroup
}

func startWorkload(r round, rec *recorder, s *servers, reads *readers) *workload {
	l := &workload{
		rec: rec, reads: reads, url: s.gateURL + "/v1/observe?", mustPass: new(sync.WaitGroup), waiting: make(chan struct{}, mostWaiting),
		client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: mostWaiting + 2*intactMembers*burstsInFlight*r.burst, DisableCompression: true}},
	}
	l.command = command{program: r.rvobserver, reach: s.reach, server: s.gateURL}
	l.plane = s.plane
	if !r.alone {
		l.patient = judge.Patient
	}
	if r.fakeGate != nil {
		l.commandDue = math.MaxInt64 // the command is not the gate on trial
		l.throttle.off = true        // only many questions are sure to catch a wrong gate
	}
	asking, stopAsking := context.WithCancel(context.Background())
	writing, stopWriting := context.WithCancel(context.Background())
	l.stopAsking, l.stopWriting = stopAsking, stopWriting

	l.resumeFullPace()
	l.writing.Go(func() { l.watchForStalls(writing, r.alone) })

	var stream uint64
	start := func(write change, object bool, pace time.Duration, burst int) {
		stream += 2
		writes, claims := rand.New(rand.NewPCG(r.seed, stream)), rand.New(rand.NewPCG(r.seed, stream+1))
		wrote := make(chan struct{}, 1)
		l.writing.Go(func() { l.keepWriting(writing, write, writes, pace, wrote) })
		c := claimer{random: claims, pool: &l.pool, object: object, members: s.etcd.Members(), plane: s.plane}
		l.asking.Go(func() { l.keepAsking(asking, c, burst, pace, wrote) })
	}
	values := new(atomic.Uint64)
	for i, m := range s.etcd.Members()[:intactMembers] {
		conn := dial(m)
		l.writing.Go(func() {
			<-writing.Done()
			_ = conn.Close()
		})
		w := writer{id: i, kv: pb.NewKVClient(conn), plane: s.plane, values: values}
		if s.plane != nil {
			start(w.changeObject, true, objectPace, (r.burst+1)/2)
		}
		start(w.changeKey, false, keyPace, r.burst)
		l.writers = append(l.writers, w)
	}
	return l
}

// stop keeps the writes going for the questions that wait for one.
func (l *workload) stop() {
	l.stopAsking()
	l.asking.Wait()
	l.stopWriting()
	l.writing.Wait()
	l.client.CloseIdleConnections()
}

// A change makes a writer's next write.
type change func(ctx context.Context, random *rand.Rand, turn int) []attempt

func (l *workload) keepWriting(ctx context.Context, write change, random *rand.Rand, pace time.Duration, wrote chan<- struct{}) {
	for turn, next := 0, time.Now(); link.Sleep(ctx, time.Until(next)) == nil && l.writes.Wait(ctx) == nil && ctx.Err() == nil; turn++ {
		next = time.Now().Add(l.paced(pace))
		if writes := l.record(ctx, writeTimeout, func(ctx context.Context) []attempt { return write(ctx, random, turn) }); acknowledged(writes) {
			l.pool.add(writes...)
		}
		select {
		case wrote <- struct{}{}:
		default:
		}
	}
}

// record makes a write, and adds it to the history.
func (l *workload) record(ctx context.Context, timeout time.Duration, write func(context.Context) []attempt) []attempt {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	start := l.rec.now()
	writes := write(ctx)
	span := l.rec.since(start)
	for i := range writes {
		writes[i].Span = span
		note(l.rec, &l.rec.history.Writes, writes[i].Write)
	}
	return writes
}

// keepAsking does not wait for answers, nor for a write that hangs, so questions keep coming in a fault.
func (l *workload) keepAsking(ctx context.Context, c claimer, burst int, pace time.Duration, wrote <-chan struct{}) {
	inFlight := make(chan struct{}, burstsInFlight*burst)
	for ctx.Err() == nil {
		select {
		case <-wrote:
		case <-time.After(l.paced(pace + pace/2)):
		}
		l.burstsLeft.Add(-1)
		for range int(float64(burst)/l.throttle.factor() + c.random.Float64()) {
			inFlight <- struct{}{}
			l.launch(c, inFlight)
		}
	}
}

// launch asks one question, and frees the slot that the caller took.
func (l *workload) launch(c claimer, slot chan struct{}) {
	claim, meantTrue, ok := c.next()
	l.mu.Lock()
	defer l.mu.Unlock()
	if !ok || l.silent {
		<-slot
		return
	}
	done := func() {}
	// Most questions that are likely to fail get little time, so that their deadlines fall inside the fault.
	claim.Timeout = time.Duration(10+c.random.IntN(100)) * time.Millisecond
	// Keys are asked about eight times as often as objects, which must not crowd those out.
	if now := l.rec.now(); now >= l.commandDue && (c.object || c.chance(10)) {
		l.commandDue = now + time.Duration(float64(l.paced(commandPace))*l.throttle.factor())
		claim.Via = []judge.Via{judge.Check, judge.Check, judge.Check, judge.CheckServer}[c.random.IntN(4)]
		claim.Timeout *= 8 // it must dial first
	}
	// A stop that the service has put off would wait out its timeout, and hold up the next fault.
	putOff := claim.Stopping != "" && claim.Via != judge.Check && l.putsOff()
	if meantTrue && !putOff && (!l.faulty || l.oneDown != "" && claim.PassesWithout(l.oneDown)) {
		l.mustPass.Add(1)
		claim.Timeout, done = l.enoughFor(claim.Via), l.mustPass.Done
	} else if meantTrue && claim.Via == judge.HTTP && c.chance(5) && len(l.waiting) < mostWaiting {
		<-slot
		claim.Timeout, slot = l.enoughFor(claim.Via), l.waiting
		slot <- struct{}{}
	}
	l.asking.Go(func() {
		note(l.rec, &l.rec.history.Questions, l.ask(claim))
		done()
		<-slot
	})
}

func (l *workload) putsOff() bool {
	return l.rec.now()-time.Duration(l.lastPutOff.Load()) < 2*time.Second
}

// enoughFor is the timeout within which a healthy cluster must pass.
func (l *workload) enoughFor(via judge.Via) time.Duration {
	return max(via.DefaultTimeout(), l.patient)
}

// resumeFullPace restores the full pace. Call it before a change, when a wrong answer is most likely.
func (l *workload) resumeFullPace() { l.burstsLeft.Store(fullPaceBursts) }

func (l *workload) paced(pace time.Duration) time.Duration {
	if l.burstsLeft.Load() > 0 {
		return pace
	}
	return idleSlowdown * pace
}

func (l *workload) setFaulty(faulty bool) {
	l.resumeFullPace()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.faulty = faulty
}

func (l *workload) setSilent(silent bool) {
	l.resumeFullPace()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.silent = silent
}

// setOneDown takes the member's name, or none at the end.
func (l *workload) setOneDown(oneDown string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.oneDown = oneDown
	if oneDown != "" {
		l.mustPass = new(sync.WaitGroup) // Those that the fault overtook may need the member that is out.
	}
}

// drain waits for the questions so far that should pass, so that the next fault cannot excuse one that hangs.
func (l *workload) drain() {
	l.mu.Lock()
	mustPass := l.mustPass
	l.mustPass = new(sync.WaitGroup)
	l.mu.Unlock()
	mustPass.Wait()
}
