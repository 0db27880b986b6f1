package contest

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"strconv"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/test/campaign/judge/turns"
)

const (
	lockKey = "/rvobserver/lock"
	// markKey is written at each end of a round, and seen by the watch of lockKey.
	markKey    = lockKey + "-mark"
	writeEvery = 100 * time.Millisecond
)

// A round plays one plan on a healthy cluster, and records what happens.
type round struct {
	Options
	plan
	etcd  *sandbox.Cluster
	dir   string
	began time.Time

	// mu guards the rest, and changed is closed at each change of it.
	mu      sync.Mutex
	changed chan struct{}
	history turns.Round
	// records has the revision at which each process last took the lock, and takers each time that one did.
	records map[int]int64
	takers  map[string]bool
	// pids has the process behind each of the history's turns.
	pids []int
	// watched is the last revision that the watch has shown.
	watched         int64
	releases, begun int
	downSince       map[int]time.Duration
	killed          moment
}

func (r *round) now() time.Duration { return time.Since(r.began) }

func (r *round) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	close(r.changed)
	r.changed = make(chan struct{})
}

// await reports whether the condition has come to hold before ctx ended.
func (r *round) await(ctx context.Context, holds func() bool) bool {
	for {
		r.mu.Lock()
		done, changed := holds(), r.changed
		r.mu.Unlock()
		if done {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

// play returns an error only if the round could not be played.
func (r *round) play(ctx context.Context) error {
	r.began, r.changed, r.history.Members = time.Now(), make(chan struct{}), len(r.etcd.Members())
	r.records, r.takers, r.downSince = map[int]int64{}, map[string]bool{}, map[int]time.Duration{}
	first, err := r.etcd.Put(ctx, markKey, "")
	if err != nil {
		return err
	}
	var beside, callers sync.WaitGroup
	defer beside.Wait()
	watching, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	for _, m := range r.etcd.Members() {
		beside.Go(func() { r.watch(watching, m, first) })
	}
	calling, stopCalling := context.WithCancel(watching)
	beside.Go(func() { r.cutOff(calling) })
	beside.Go(func() {
		for link.Sleep(calling, writeEvery) == nil {
			r.write(calling)
		}
	})
	errs := make([]error, len(r.callers))
	for i, c := range r.callers {
		callers.Go(func() { errs[i] = r.call(ctx, c) })
	}
	callers.Wait()
	stopCalling()
	return errors.Join(errors.Join(errs...), r.close(ctx))
}

// close gives each turn its record, once the watch has shown them all.
func (r *round) close(ctx context.Context) error {
	last, err := r.etcd.Put(ctx, markKey, "")
	if err != nil {
		return err
	}
	if !r.await(ctx, func() bool { return r.watched >= last }) {
		return ctx.Err()
	}
	r.update(func() {
		for i, pid := range r.pids {
			if r.history.Turns[i].Record = r.records[pid]; r.records[pid] == 0 && !r.Check {
				err = errors.New("a command ran without a record")
			}
		}
	})
	return errors.Join(err, r.etcd.WaitHealthy(ctx))
}

func (r *round) write(ctx context.Context) {
	// Sent to a member that is then cut off, a put would wait for longer than an election takes.
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	sent := r.now()
	if revision, err := r.etcd.Put(ctx, "/contest", ""); err == nil {
		w := turns.Write{Sent: sent, Acknowledged: r.now(), Revision: revision}
		r.update(func() { r.history.Writes = append(r.history.Writes, w) })
	}
}

func (r *round) cutOff(ctx context.Context) {
	if !r.await(ctx, func() bool { return r.releases >= r.cut.releases }) || link.Sleep(ctx, r.cut.delay) != nil {
		return
	}
	for _, i := range r.cut.members {
		r.etcd.Member(i).Hold()
	}
	from := r.now()
	r.write(ctx) // It dates the cut among the revisions.
	_ = link.Sleep(ctx, r.cut.length)
	to := r.now()
	for _, i := range r.cut.members {
		r.etcd.Member(i).Release()
		r.update(func() { r.history.Cuts = append(r.history.Cuts, turns.Span{Member: i, From: from, To: to}) })
	}
}

// watch follows the lock on one member. Of all the members, the first to show a change counts.
func (r *round) watch(ctx context.Context, m *sandbox.Member, from int64) {
	for response := range m.Client().Watch(ctx, lockKey, clientv3.WithPrefix(), clientv3.WithRev(from)) {
		for _, event := range response.Events {
			r.update(func() { r.see(event) })
		}
	}
}

var pidInRecord = regexp.MustCompile(`\(pid (\d+)\)`)

func (r *round) see(event *clientv3.Event) {
	if event.Kv.ModRevision <= r.watched {
		return
	}
	if r.watched = event.Kv.ModRevision; string(event.Kv.Key) != lockKey {
		return
	}
	if r.history.Locked = event.Type == clientv3.EventTypePut; !r.history.Locked {
		r.releases++
		return
	}
	var record struct{ By, Taker string }
	_ = json.Unmarshal(event.Kv.Value, &record) // close notices a record that is missing.
	if by := pidInRecord.FindStringSubmatch(record.By); by != nil && !r.takers[record.Taker] {
		pid, _ := strconv.Atoi(by[1])
		r.takers[record.Taker], r.records[pid] = true, event.Kv.ModRevision
	}
}
