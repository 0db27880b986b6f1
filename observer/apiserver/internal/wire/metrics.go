package wire

import (
	"bufio"
	"context"
	"math"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// Caches names the resources for which a replica has built a cache. It is nil if the replica does not show that.
type Caches map[string]bool

// Lacks reports whether the replica is known to have no cache of a CRD's objects. The first request for them would
// build one for good, and one that does not exist cannot be stale.
func (c Caches) Lacks(r tier.Resource) bool { return c != nil && r.Custom && !c[r.String()] }

// Before Kubernetes 1.34 the group is part of the label resource.
var cacheSeries = regexp.MustCompile(`^apiserver_watch_cache_resource_version\{(?:group="([^"]*)",)?resource="([^"]*)"\}`)

// scrape is a connection's last read of the metrics, which is costly for a replica.
type scrape struct {
	began  time.Time
	caches Caches
}

// Caches reads them from the replica's metrics, unless it has since a given time.
// Its only errors are those of the connection.
func (c *Conn) Caches(ctx context.Context, since time.Time) (Caches, error) {
	if err := c.scraping.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.scraping.Release(1)
	if c.scraped.began.Before(since) {
		began := time.Now()
		caches, err := c.scrapeCaches(ctx)
		if err != nil {
			return nil, err
		}
		c.scraped = scrape{began, caches}
	}
	return c.scraped.caches, nil
}

func (c *Conn) scrapeCaches(ctx context.Context) (Caches, error) {
	caches := Caches{}
	err := c.metrics(ctx, "/metrics", cause.New("get on the URL /metrics"), func(line string) {
		if labels := cacheSeries.FindStringSubmatch(line); labels != nil {
			caches[strings.TrimSuffix(labels[2]+"."+labels[1], ".")] = true
		}
	})
	switch {
	case err != nil && StatusOf(err).Code == 0:
		return nil, err
	case err != nil || !caches[Namespaces.Plural]:
		return nil, nil // The metric is alpha, and may have changed.
	}
	return caches, nil
}

// started reads the start of the process from its smallest page of metrics. It is zero if the server shows none.
func (c *Conn) started(ctx context.Context) (int64, error) {
	var seconds float64
	err := c.metrics(ctx, "/metrics/slis", cause.StartRight, func(line string) {
		if value, found := strings.CutPrefix(line, "process_start_time_seconds "); found {
			seconds, _ = strconv.ParseFloat(value, 64) // One that is no number counts as none.
		}
	})
	if StatusOf(err).Code == http.StatusNotFound {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return int64(math.Round(seconds * 1000)), nil
}

// metrics calls each for every line of a page of metrics.
func (c *Conn) metrics(ctx context.Context, path string, need cause.Text, each func(line string)) error {
	resp, err := c.open(ctx, request{path: path, need: need, optional: true, gzip: true})
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	lines := bufio.NewScanner(resp.Body)
	for lines.Scan() {
		each(lines.Text())
	}
	if err := lines.Err(); err != nil {
		return &connError{err}
	}
	return nil
}
