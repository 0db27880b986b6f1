package wire

import (
	"context"
	"net/http"
	"time"
)

// Behind a balancer, most dials may land on another replica.
const handOverDials, handOverTimeout = 12, 2 * time.Second

// OutlastGoAways has c go on over a new connection after a GOAWAY, if that leads to the same process and
// passes confirm. With --goaway-chance, a busy connection may last for only fifty requests. If each took its
// watches and evidence with it, the reads to make up for that would end the next one too.
//
// An earlier connection must stay open until then, as it does while a watch runs on it.
func (c *Conn) OutlastGoAways(confirm func(context.Context, *Conn) error) {
	if c.Process.Started != 0 { // Without that, another replica may look the same.
		c.confirm.Store(&confirm)
	}
}

// handOver replaces a client that takes no more requests, or else ends c. It reports whether c goes on.
func (c *Conn) handOver(ctx context.Context, from *http.ClientConn) bool {
	confirm := c.confirm.Load()
	if confirm == nil {
		c.Close()
		return false
	}
	_, err := c.handovers.Do(ctx, c.life, from, func(ctx context.Context) (none struct{}, _ error) {
		if c.client.Load() != from {
			return none, nil
		}
		if next := c.dialSameProcess(ctx, *confirm); next != nil {
			c.use(next.client.Load())
		} else {
			c.Close()
		}
		return none, nil
	})
	return err == nil && c.life.Err() == nil
}

func (c *Conn) dialSameProcess(ctx context.Context, confirm func(context.Context, *Conn) error) *Conn {
	ctx, cancel := context.WithTimeout(ctx, handOverTimeout)
	defer cancel()
	for range handOverDials {
		next, err := c.another(ctx)
		if err != nil {
			return nil
		}
		err = next.Identify(ctx)
		if err == nil && next.Process == c.Process && next.overflow == nil {
			if err = confirm(ctx, next); err == nil {
				return next
			}
		}
		next.Close()
		if err != nil && !IsBroken(err) {
			return nil
		}
	}
	return nil
}
