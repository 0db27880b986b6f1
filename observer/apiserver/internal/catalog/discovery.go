package catalog

import (
	"context"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

const (
	// discoveryEvery spaces out the reads of a host's discovery, however many unknown names are asked for.
	discoveryEvery   = 500 * time.Millisecond
	discoveryTimeout = 10 * time.Second
	// A discovery this much older than the newest does not count: its host is dead.
	discoveryOutdated = 10 * time.Second
)

// discovery is what one host has listed. It may have entries, though incomplete, beside an error.
type discovery struct {
	wire.Discovery
	began time.Time
	err   error
}

// reader reads one host's discovery, once more each time that it is wanted.
type reader struct {
	since  time.Time
	wanted bool
}

// Refresh has every host's discovery read again, unless that was asked for within the given time.
func (cat *Catalog) Refresh(unlessWithin time.Duration) {
	cat.mu.Lock()
	defer cat.mu.Unlock()
	if time.Since(cat.refreshed) < unlessWithin {
		return
	}
	cat.refreshed = time.Now()
	for _, h := range cat.set.Hosts() {
		cat.readerOf(h).wanted = true
	}
}

// readingFor has a host's discovery read unless that is under way, and returns for how long it has been.
func (cat *Catalog) readingFor(h *replicas.Host) time.Duration {
	cat.mu.Lock()
	defer cat.mu.Unlock()
	return time.Since(cat.readerOf(h).since)
}

// readerOf starts one if there is none. The caller holds cat.mu.
func (cat *Catalog) readerOf(h *replicas.Host) *reader {
	if cat.readers[h] == nil {
		cat.readers[h] = &reader{since: time.Now(), wanted: true}
		cat.group.Go(func(ctx context.Context) {
			for ctx.Err() == nil && cat.takeRequest(h) {
				cat.read(ctx, h)
				async.Pause(ctx, discoveryEvery)
			}
		})
	}
	return cat.readers[h]
}

func (cat *Catalog) takeRequest(h *replicas.Host) (wanted bool) {
	cat.mu.Lock()
	defer cat.mu.Unlock()
	if wanted, cat.readers[h].wanted = cat.readers[h].wanted, false; !wanted {
		delete(cat.readers, h)
	}
	return wanted
}

func (cat *Catalog) read(ctx context.Context, from *replicas.Host) {
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	d := discovery{began: time.Now()}
	d.Discovery, d.err = replicas.AskThrough(ctx, cat.set, from, (*wire.Conn).Discover)
	hosts := cat.set.Hosts()
	cat.update(func(v *view) {
		all := map[*replicas.Host]discovery{}
		for _, h := range hosts {
			if h == from {
				all[h] = d
			} else if old, ok := v.discoveries[h]; ok {
				all[h] = old
			}
		}
		if v.discoveries = all; len(d.Entries) > 0 {
			v.entries = v.merged(hosts, d.began.Add(-discoveryOutdated))
		}
	})
}

// merged puts first what most hosts serve: in mid-upgrade, the version to ask about is one that every replica has.
func (v view) merged(hosts []*replicas.Host, notBefore time.Time) (entries resource.Catalog) {
	servedBy := map[tier.Resource]int{}
	for _, h := range hosts {
		if v.discoveries[h].began.Before(notBefore) {
			continue
		}
		for _, e := range v.discoveries[h].Entries {
			if servedBy[e.Resource]++; servedBy[e.Resource] == 1 {
				entries = append(entries, e)
			}
		}
	}
	slices.SortStableFunc(entries, func(a, b resource.Entry) int { return servedBy[b.Resource] - servedBy[a.Resource] })
	return entries
}
