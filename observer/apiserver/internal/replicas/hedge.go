package replicas

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

const (
	// hedgeAfter is how long one host is given before the next is asked too.
	hedgeAfter = 250 * time.Millisecond
	retryEvery = 100 * time.Millisecond
	// tryMoreEvery is well over the three round trips of a new connection to a server far away.
	tryMoreEvery, mostTries = time.Second, 15
)

// Hosts lists whom to ask about the cluster, the last to have answered first.
func (s *Set) Hosts() []*Host { return s.View().hostsFrom(s.favourite.Load()) }

func (v *View) hostsFrom(first *Host) []*Host {
	hosts := slices.Clone(v.hosts)
	if i := slices.Index(hosts, first); i > 0 {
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
	outcomes, over := make(chan outcome), make(chan struct{})
	defer close(over)
	var asked []*Host
	var failed Failures
	for {
		// Replicas that are found meanwhile are asked too.
		view := s.View()
		var hedge <-chan time.Time
		var found <-chan struct{}
		if left := slices.DeleteFunc(view.hostsFrom(s.favourite.Load()), func(h *Host) bool { return slices.Contains(asked, h) }); len(left) > 0 {
			asked, hedge = append(asked, left[0]), time.After(hedgeAfter)
			running.Go(func() {
				value, err := Ask(ctx, left[0], call)
				select {
				case outcomes <- outcome{Failure{left[0], err}, value}:
				case <-over:
				}
			})
		} else if len(failed) == len(asked) {
			return none, failed
		} else {
			found = view.Replaced
		}
		select {
		case <-hedge:
		case <-found:
		case o := <-outcomes:
			if o.Err == nil {
				s.favourite.Store(o.Host)
				return o.value, nil
			}
			failed = append(failed, o.Failure)
		}
	}
}

// persist runs try, and for as long as that hangs, more tries beside it: through a balancer, each lands on
// a replica by chance. It returns at the first success, or with the first error once no try is left.
func persist(ctx context.Context, try func(context.Context) error) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	outcomes := make(chan error, mostTries)
	more := time.NewTicker(tryMoreEvery)
	defer more.Stop()
	var first error
	for begun, ended, due := 0, 0, 1; ; {
		for ; begun < min(due, mostTries); begun++ {
			running.Go(func() { outcomes <- try(ctx) })
		}
		select {
		case <-more.C:
			due = min(2*due+1, mostTries)
		case err := <-outcomes:
			if first, ended = cmp.Or(first, err), ended+1; err == nil {
				return nil
			} else if ended == begun {
				return first
			}
		}
	}
}

// Retry is AskAny until it succeeds, a host denies it, or ctx ends.
func Retry[T any](ctx context.Context, s *Set, call func(*wire.Conn, context.Context) (T, error)) (T, error) {
	for {
		value, err := AskAny(ctx, s, call)
		if err == nil || wire.IsDenied(err) || !async.Pause(ctx, retryEvery) {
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
