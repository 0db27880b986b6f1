package apiserver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/resource"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	catalogKeeps = time.Minute
	// discoveryLag is how long a new custom resource may be served before it is listed.
	discoveryLag = 400 * time.Millisecond
	// resolvePatience is how long a silent host may delay a question about a name that is not known.
	resolvePatience = 2 * time.Second
)

// Resolve says what a claim's resource means to this cluster. Known names are answered from memory.
func (t *Tier) Resolve(ctx context.Context, c observer.Claim) (observer.Claim, error) {
	if e, ok := t.catalog.view().entries.Find(c.Resource); ok {
		t.refreshCatalog(catalogKeeps)
		return e.Bind(c)
	}

	start := time.Now()
	patience := time.NewTimer(min(resolvePatience, timeLeft(ctx)/2))
	defer patience.Stop()
	for impatient := false; ; {
		view := t.catalog.view()
		if e, ok := view.entries.Find(c.Resource); ok {
			return e.Bind(c)
		}
		hosts, late := t.hosts(), ctx.Err() != nil
		lacking, lastLook, failed := view.since(start, hosts)
		heardOut := impatient || late || lacking+len(failed) == len(hosts)
		switch {
		case !heardOut:
		case lacking > 0 && (late || lastLook.Sub(start) >= discoveryLag):
			return c, view.entries.Unknown(c.Resource)
		case lacking == 0:
			if guessed, ok, err := guess(c, len(failed) == len(hosts)); ok {
				return guessed, err
			}
			if late || len(failed) == len(hosts) && !slices.ContainsFunc(failed, func(f failure) bool { return !isDenied(f.err) }) {
				return c, unresolved(c, failed)
			}
		}
		t.refreshCatalog(0)
		select {
		case <-view.news:
		case <-patience.C:
			impatient = true
		case <-ctx.Done():
		}
	}
}

// since sums up the looks that began after start: how many were whole, the last of those, and the rest.
func (v catalogView) since(start time.Time, hosts []*host) (whole int, last time.Time, failed failures) {
	for _, h := range hosts {
		switch l := v.looks[h]; {
		case l.began.Before(start):
		case l.err != nil:
			failed = append(failed, failure{h, l.err})
		default:
			if whole++; l.began.After(last) {
				last = l.began
			}
		}
	}
	return whole, last, failed
}

// guess resolves a claim without discovery, so that the members can each say what is wrong with them.
// A custom name may be a singular or a short one, so it is not guessed while a host may yet answer.
func guess(c observer.Claim, allFailed bool) (_ observer.Claim, ok bool, err error) {
	guessed, err := resource.Offline(c)
	if _, builtin := resource.Builtin(c.Resource); builtin {
		return guessed, true, err
	}
	// Under a wrong guess any object is absent, which these claims would take for a yes.
	return guessed, allFailed && err == nil && !c.Printed && (!c.Latest || c.Name == ""), nil
}

// withVersion completes a guess that lacks the version of its resource, once discovery has it.
func (t *Tier) withVersion(c observer.Claim) (observer.Claim, error) {
	if c.Resource == "" || c.Resolved.Version != "" {
		return c, nil
	}
	if e, ok := t.catalog.view().entries.Find(c.Resource); ok {
		return e.Bind(c)
	}
	t.refreshCatalog(lookRest)
	return c, nil
}

func unresolved(c observer.Claim, failed failures) error {
	why := "no replica answered"
	if len(failed) > 0 {
		why = failed.Error()
	}
	return fmt.Errorf("apiserver: cannot look up the resource %.80q: %s", c.Resource, why)
}

// Current reads an object from etcd, through whichever replica answers first.
func (t *Tier) Current(ctx context.Context, c observer.Claim) (versioner.Version, string, error) {
	if c.Resolved.Plural == "" || c.Name == "" {
		return 0, "", errors.New("apiserver: the claim names no resolved object")
	}
	m, err := persist(ctx, t, func(ctx context.Context, conn *conn) (metadata, error) {
		return conn.stored(ctx, scope{Resource: c.Resolved}.within(c.Namespace), c.Name)
	})
	return m.Version, m.UID, err
}

func timeLeft(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return time.Until(deadline)
	}
	return observer.DefaultTimeout
}
