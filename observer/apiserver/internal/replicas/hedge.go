package replicas

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/cause"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/observer/feed"
)

const (
	// hedgeAfter is how long one host is given before the next is asked too.
	hedgeAfter = 250 * time.Millisecond
	retryEvery = 100 * time.Millisecond
)

// Hosts lists whom to ask about the cluster, the last to have answered first.
func (s *Set) Hosts() (hosts []*Host) {
	if s.Seed != nil {
		hosts = append(hosts, s.Seed)
	}
	for _, r := range s.View().Replicas {
		hosts = append(hosts, r.Host)
	}
	if i := slices.Index(hosts, s.favourite.Load()); i > 0 {
		hosts[0], hosts[i] = hosts[i], hosts[0]
	}
	return hosts
}

// AskAny returns the first success, so that no dead or stuck replica holds the call up. It is no evidence about any replica.
func AskAny[T any](ctx context.Context, s *Set, call func(*wire.Conn, context.Context) (T, error)) (none T, _ error) {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	type outcome struct {
		Failure
		value T
	}
	hosts := s.Hosts()
	outcomes := make(chan outcome, len(hosts))
	var failed Failures
	for asked := 0; len(failed) < len(hosts); {
		var hedge <-chan time.Time
		if asked < len(hosts) {
			h := hosts[asked]
			asked, hedge = asked+1, time.After(hedgeAfter)
			running.Go(func() {
				value, err := Ask(ctx, h, call)
				outcomes <- outcome{Failure{h, err}, value}
			})
		}
		select {
		case <-hedge:
		case o := <-outcomes:
			if o.Err == nil {
				s.favourite.Store(o.Host)
				return o.value, nil
			}
			failed = append(failed, o.Failure)
		}
	}
	return none, failed
}

// Retry is AskAny until it succeeds, a host denies it, or ctx ends.
func Retry[T any](ctx context.Context, s *Set, call func(*wire.Conn, context.Context) (T, error)) (T, error) {
	for {
		value, err := AskAny(ctx, s, call)
		if err == nil || wire.IsDenied(err) || !feed.Pause(ctx, retryEvery) {
			return value, err
		}
	}
}

// Failure is why one host gave no answer.
type Failure struct {
	Host *Host
	Err  error
}

// Failures is the error of a call that no host answered.
type Failures []Failure

func (f Failures) Error() string { return f.Words(cause.API) }

// Words is part of cause.Text.
func (f Failures) Words(to cause.Audience) string {
	each := make([]string, len(f))
	for i, one := range f {
		each[i] = one.Host.Name() + ": " + wire.Explain(one.Err).Words(to)
	}
	slices.Sort(each)
	return cmp.Or(strings.Join(each, "; "), "no replica answered")
}

// Unwrap gives the failure that says most: an answer rather than silence.
func (f Failures) Unwrap() error {
	if len(f) == 0 {
		return nil
	}
	return f[max(slices.IndexFunc(f, func(one Failure) bool { return wire.StatusOf(one.Err).Code != 0 }), 0)].Err
}
