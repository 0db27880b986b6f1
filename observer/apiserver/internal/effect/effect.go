// Package effect finds out whether a replica acts on a change. Its cache does not show that:
// only its own behaviour does.
package effect

import (
	"context"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

// rereadEvery is after how many polls an object is read from etcd again.
const rereadEvery = 12

// Replica is the way to one replica, for one question.
type Replica struct {
	// Do makes a request on a verified connection, within the bound on those in flight.
	Do func(context.Context, func(*wire.Conn) error) error
	// Polls is nil if there is only one try.
	Polls *async.Pacer
	// Waiting is told what is in the way.
	Waiting func(*cause.Cause)
}

// Wait is AwaitServed or AwaitAdmission.
type Wait func(context.Context, Replica, tier.Claim) (tier.Evidence, error)

// Once is a Replica that is not waited for: the evidence may also be that it is behind.
func Once(conn *wire.Conn) Replica {
	return Replica{Do: func(_ context.Context, requests func(*wire.Conn) error) error { return requests(conn) }}
}

// A poll asks the replica once.
type poll func(context.Context, *wire.Conn) (tier.Evidence, error)

// await polls for as long as the replica is behind.
func (r Replica) await(ctx context.Context, ask poll) (tier.Evidence, error) {
	var e tier.Evidence
	err := r.Polls.Poll(ctx, func() (bool, error) {
		err := r.Do(ctx, func(conn *wire.Conn) (err error) {
			e, err = ask(ctx, conn)
			return err
		})
		if err != nil || r.Polls == nil {
			return true, err
		}
		if e.State == tier.StateBehind {
			r.Waiting(e.Cause)
		}
		return e.State != tier.StateBehind, nil
	})
	if err != nil {
		return tier.Evidence{}, err
	}
	return e, nil
}
