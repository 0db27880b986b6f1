package wire

import (
	"net"
	"testing"
	"testing/synctest"
	"time"
)

// trickle always has one more byte, a millisecond later.
type trickle struct{ net.Conn }

func (trickle) Read([]byte) (int, error) {
	time.Sleep(time.Millisecond)
	return 1, nil
}

func TestABusyConnectionIsReadInBatchesUnlessSomebodyWaits(t *testing.T) {
	for name, test := range map[string]struct {
		waits       func(*Conn)
		buffer      int
		least, most int
	}{
		"nobody waits":      {func(*Conn) {}, 100, 5, 8},
		"more has arrived":  {func(*Conn) {}, 1, 90, 90},
		"a question waits":  {(*Conn).Hurry, 100, 85, 90},
		"a call is pending": {func(c *Conn) { c.batcher.beginCall() }, 100, 85, 90},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := &Conn{batcher: newBatcher()}
				conn := &batchedConn{Conn: trickle{}, batcher: c.batcher}
				time.AfterFunc(4*time.Millisecond, func() { test.waits(c) }) // during the first pause
				reads := 0
				for start := time.Now(); time.Since(start) < 90*time.Millisecond; reads++ {
					_, _ = conn.Read(make([]byte, test.buffer))
				}
				if reads < test.least || reads > test.most {
					t.Errorf("%d reads, want %d to %d", reads, test.least, test.most)
				}
			})
		})
	}
}
