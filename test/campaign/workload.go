package main

import (
	"context"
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
	fullPaceBursts, idleSlowdown = 120, 5
)

// A workload writes through every intact member and replica, and asks about each write at once.
type workload struct {
	rec   *recorder
	reads *readers
	pool  pool
	// own is a writer for the injector.
	own writer

	url     string
	client  *http.Client
	waiting chan struct{}

	// burstsLeft counts down the bursts that are left at full pace.
	burstsLeft atomic.Int64

	stopAsking, stopWriting context.CancelFunc
	asking, writing         sync.WaitGroup

	mu sync.Mutex
	// oneDown is a fault in which a majority of etcd must still pass.
	faulty, oneDown bool
	// mustPass holds the questions since the last drain that should pass.
	mustPass *sync.WaitGroup
}

func startWorkload(r round, rec *recorder, s *servers, reads *readers) *workload {
	l := &workload{
		rec: rec, reads: reads, url: s.gateURL + "/v1/observe?", mustPass: new(sync.WaitGroup), waiting: make(chan struct{}, mostWaiting),
		client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: mostWaiting + 2*intactMembers*burstsInFlight*r.burst, DisableCompression: true}},
	}
	asking, stopAsking := context.WithCancel(context.Background())
	writing, stopWriting := context.WithCancel(context.Background())
	l.stopAsking, l.stopWriting = stopAsking, stopWriting

	l.resumeFullPace()
	l.writing.Go(func() { l.watchForStalls(writing) })

	var stream uint64
	start := func(w writer, pace time.Duration, burst int) {
		stream += 2
		writes, claims := rand.New(rand.NewPCG(r.seed, stream)), rand.New(rand.NewPCG(r.seed, stream+1))
		wrote := make(chan struct{}, 1)
		l.writing.Go(func() { l.keepWriting(writing, w, writes, pace, wrote) })
		l.asking.Go(func() { l.keepAsking(asking, claimer{claims, &l.pool, w.replica != nil}, burst, pace, wrote) })
	}
	values := new(atomic.Uint64)
	for i, m := range s.etcd.Members()[:intactMembers] {
		conn := dial(m)
		l.writing.Go(func() {
			<-writing.Done()
			_ = conn.Close()
		})
		l.own = writer{id: i, kv: pb.NewKVClient(conn), values: values}
		start(l.own, keyPace, r.burst)
		if r.replicas {
			start(writer{id: i, kv: l.own.kv, values: values, replica: s.replicas[i]}, objectPace, (r.burst+1)/2)
		}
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

func (l *workload) keepWriting(ctx context.Context, w writer, random *rand.Rand, pace time.Duration, wrote chan<- struct{}) {
	for next := time.Now(); link.Sleep(ctx, time.Until(next)) == nil && ctx.Err() == nil; {
		next = time.Now().Add(l.paced(pace))
		l.record(ctx, func(ctx context.Context) []judge.Write { return w.write(ctx, random) })
		select {
		case wrote <- struct{}{}:
		default:
		}
	}
}

// record makes a write, and offers it for questions if it is acknowledged.
func (l *workload) record(ctx context.Context, write func(context.Context) []judge.Write) []judge.Write {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	start := l.rec.now()
	writes := write(ctx)
	span := l.rec.since(start)
	for i := range writes {
		writes[i].Span = span
		if writes[i].Version != 0 {
			l.pool.add(writes[i])
		}
	}
	note(l.rec, &l.rec.history.Writes, writes...)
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
		for range burst {
			inFlight <- struct{}{}
			l.launch(c, inFlight)
		}
	}
}

// launch asks one question, and frees the slot that the caller took.
func (l *workload) launch(c claimer, slot chan struct{}) {
	claim, meantTrue, ok := c.next()
	if !ok {
		<-slot
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	done := func() {}
	// Most questions that are likely to fail get little time, so that their deadlines fall inside the fault.
	claim.Timeout = time.Duration(10+c.random.IntN(100)) * time.Millisecond
	if meantTrue && (!l.faulty || l.oneDown && claim.MajorityOfEtcd()) {
		l.mustPass.Add(1)
		claim.Timeout, done = judge.Patient, l.mustPass.Done
	} else if meantTrue && c.chance(5) && len(l.waiting) < mostWaiting {
		<-slot
		claim.Timeout, slot = judge.Patient, l.waiting
		slot <- struct{}{}
	}
	l.asking.Go(func() {
		l.ask(claim)
		done()
		<-slot
	})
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

func (l *workload) setOneDown(oneDown bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.oneDown = oneDown
	if oneDown {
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
