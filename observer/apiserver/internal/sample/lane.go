package sample

import (
	"context"

	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

// lane is one connection of a round. It makes one try at a time.
type lane[C Conn] struct {
	dial func(context.Context) (C, error)
	conn C
	// err, if set, is why it has no connection.
	err error
}

func (l *lane[C]) connect(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	l.conn, l.err = l.dial(ctx)
}

func (l *lane[C]) close() {
	if l.err == nil {
		l.conn.Close()
	}
}

func (l *lane[C]) try(ctx context.Context, r Request[C], redials int) Answer {
	if l.err != nil {
		return Answer{Err: l.err}
	}
	tryCtx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	answer := r.Try(tryCtx, l.conn)
	switch {
	case answer.Err != nil && tryCtx.Err() != nil:
		// Its other tries would hold the round up as long.
		l.close()
		l.err = tryCtx.Err()
	case wire.IsBroken(answer.Err) && l.conn.Answered() && redials > 0:
		// With --goaway-chance a sound replica ends connections, whatever its caches hold.
		l.close()
		l.connect(ctx)
		return l.try(ctx, r, redials-1)
	}
	return answer
}
