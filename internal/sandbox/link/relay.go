package link

import (
	"context"
	"io"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// maxQueued bounds a relay's memory. Beyond it, the sender feels back pressure.
const maxQueued = 1024

// Relay copies pieces from next to dst, in order, until either fails. Before it writes a
// piece it calls admit with the time at which the piece arrived. It reads ahead meanwhile,
// so a delay in admit adds latency and leaves throughput alone. The end of the input
// passes through admit too, and is reported as the error that next returned.
//
// Relay calls abort when it stops early; that must make a blocked next return.
func Relay(dst io.Writer, next func() ([]byte, error), admit func(arrived time.Time) error, abort func()) error {
	type piece struct {
		data    []byte
		err     error
		arrived time.Time
	}
	queue := make(chan piece, maxQueued)
	go func() {
		defer close(queue)
		for {
			data, err := next()
			queue <- piece{data, err, time.Now()}
			if err != nil {
				return
			}
		}
	}()
	var failed error
	for p := range queue {
		if failed != nil {
			continue
		}
		if failed = admit(p.arrived); failed == nil && len(p.data) > 0 {
			_, failed = dst.Write(p.data)
		}
		if failed != nil {
			abort()
		} else {
			failed = p.err
		}
	}
	return failed
}

// Chunks turns a reader into Relay's next.
func Chunks(r io.Reader) func() ([]byte, error) {
	buf := make([]byte, 32<<10)
	return func() ([]byte, error) {
		n, err := r.Read(buf)
		return append([]byte(nil), buf[:n]...), err
	}
}

// Sleep waits for d, or returns the context's error.
func Sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	return wait.PollUntilContextCancel(ctx, d, false, func(context.Context) (bool, error) { return true, nil })
}
