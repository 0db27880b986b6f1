package wire

import (
	"bufio"
	"context"
	"math"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	// metricsTimeout bounds the read of a member's metrics, which questions may wait for.
	metricsTimeout = 2 * time.Second
	startMetric    = "process_start_time_seconds "
)

// Self is what a member's metrics say of it, and its API does not.
type Self struct {
	// Started tells processes apart. It is zero where etcd does not report it.
	Started time.Time
	// Learner is set if raft takes it for one, whatever the member list says.
	Learner bool
}

// Self reads the metrics on the client port. It reports false if it serves none, or they are another member's.
func (c *Conn) Self(ctx context.Context) (self Self, ok bool) {
	if c.cfg.Network != nil {
		return Self{}, false
	}
	ctx, cancel := context.WithTimeout(ctx, metricsTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://etcd/metrics", nil)
	if err != nil {
		return Self{}, false
	}
	dial := func(context.Context, string, string) (net.Conn, error) { return c.dialHTTP(ctx) }
	resp, err := (&http.Transport{DialContext: dial, DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return Self{}, false
	}
	defer resp.Body.Close()
	ownID := `etcd_server_id{server_id="` + c.ID + `"} 1`
	lines := bufio.NewScanner(resp.Body)
	for lines.Scan() {
		line := lines.Text()
		if started, found := strings.CutPrefix(line, startMetric); found {
			if seconds, err := strconv.ParseFloat(started, 64); err == nil {
				self.Started = time.UnixMilli(int64(math.Round(seconds * 1000)))
			}
		}
		self.Learner = self.Learner || line == "etcd_server_is_learner 1"
		ok = ok || line == ownID
	}
	if !ok || lines.Err() != nil {
		return Self{}, false
	}
	return self, true
}

func (c *Conn) dialHTTP(ctx context.Context) (net.Conn, error) {
	cfg, err := c.endpoint.tlsConfig(c.cfg.TLS)
	if err != nil {
		return nil, err
	}
	if cfg != nil {
		cfg.NextProtos = nil
	}
	return c.endpoint.connect(ctx, cfg)
}
