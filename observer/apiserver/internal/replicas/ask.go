package replicas

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

const (
	// hedgeAfter is how long one host is given before the next is asked too.
	hedgeAfter = 250 * time.Millisecond
	retryEvery = 100 * time.Millisecond
)

// Hosts lists whom to ask about the cluster, the last to have answered first.
func (s *Set) Hosts() []*Host {
	hosts := slices.Clone(s.View().hosts)
	if i := slices.Index(hosts, s.favourite.Load()); i > 0 {
		hosts[0], hosts[i] = hosts[i], hosts[0]
	}
	return hosts
}

// Ask puts a question about the cluster to a host, and once more on a new connection if the old one failed.
func Ask[T any](ctx context.Context, h *Host, call func(*wire.Conn, context.Context) (T, error)) (value T, _ error) {
	err := h.lookups.do(ctx, func() (err error) {
		for range 2 {
			var l *Link
			if l, err = h.connect(ctx, 0); err != nil {
				break
			}
			if value, err = call(l.Conn, ctx); ctx.Err() != nil || !wire.IsBroken(err) {
				break
			}
		}
		return err
	})
	return value, err
}

// AskAny returns the first success, so that no dead or stuck replica holds the call up.
// It is no evidence about any replica.
func AskAny[T any](ctx context.Context, s *Set, call func(*wire.Conn, context.Context) (T, error)) (T, error) {
	type answer struct {
		from  *Host
		value T
	}
	var asked []*Host
	first, errs := async.Hedge(ctx, hedgeAfter, func(bool) []async.Try[answer] {
		// Replicas that are found meanwhile are asked too.
		left := slices.DeleteFunc(s.Hosts(), func(h *Host) bool { return slices.Contains(asked, h) })
		if len(left) == 0 {
			return nil
		}
		asked = append(asked, left[0])
		return []async.Try[answer]{func(ctx context.Context) (answer, error) {
			value, err := AskThrough(ctx, s, left[0], call)
			if err != nil {
				err = Failure{left[0], err}
			}
			return answer{left[0], value}, err
		}}
	})
	if first.from == nil {
		return first.value, Failures(errs)
	}
	s.favourite.Store(first.from)
	return first.value, nil
}

// Retry is AskAny until it succeeds, a host denies it, or ctx ends.
func Retry[T any](ctx context.Context, s *Set, call func(*wire.Conn, context.Context) (T, error)) (value T, err error) {
	// The last failure says more than the end of ctx does.
	_ = wait.PollUntilContextCancel(ctx, retryEvery, true, func(ctx context.Context) (bool, error) {
		value, err = AskAny(ctx, s, call)
		return err == nil || wire.IsDenied(err), nil
	})
	return value, err
}

// Failure is why one host gave no answer.
type Failure struct {
	Host *Host
	Err  error
}

func (f Failure) Error() string { return f.Words(cause.API) }

// Words is part of cause.Text.
func (f Failure) Words(to cause.Audience) string {
	return f.Host.Name() + ": " + wire.Explain(f.Err).Words(to)
}

func (f Failure) Unwrap() error { return f.Err }

// Failures is the error of a call that no host answered. It has a Failure for each.
type Failures []error

func (f Failures) Error() string { return f.Words(cause.API) }

// Words is part of cause.Text.
func (f Failures) Words(to cause.Audience) string {
	each := make([]string, len(f))
	for i, err := range f {
		each[i] = cause.Of(err).Words(to)
	}
	slices.Sort(each)
	return cmp.Or(strings.Join(each, "; "), "no replica answered")
}

// Unwrap gives the failure that says most: an answer rather than silence.
func (f Failures) Unwrap() error {
	for _, err := range f {
		if wire.StatusOf(err).Code != 0 {
			return err
		}
	}
	return cmp.Or(f...)
}
