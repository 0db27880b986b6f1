package catalog

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

const (
	refreshAfter = time.Minute
	// discoveryLag is how long a new custom resource may be served before it is listed.
	discoveryLag = 400 * time.Millisecond
	// resolvePatience is how long a silent host may delay a question about a name that is not known.
	resolvePatience = 2 * time.Second
)

// Resolve says what a claim's resource means to this cluster. Known names are answered from memory.
// A claim about several resources is left unresolved, for Expand.
func (cat *Catalog) Resolve(ctx context.Context, c tier.Claim) (tier.Claim, error) {
	if resolved, ok, err := cat.view().resolve(c); ok {
		cat.Refresh(refreshAfter)
		return resolved, err
	}

	start := time.Now()
	patience := time.NewTimer(patienceWithin(ctx))
	defer patience.Stop()
	for impatient := false; ; {
		view, members := cat.view(), cat.set.View()
		if resolved, ok, err := view.resolve(c); ok {
			return resolved, err
		}
		heard, late := view.heardSince(start, cat.set.Hosts(), members), ctx.Err() != nil
		switch {
		case heard.unheard > 0 && !impatient && !late:
		case heard.lacking > 0 && heard.slow != nil:
			// Those that lack the name may be stale, so it is not called unknown while a live replica has yet to answer.
			if late {
				return c, Unresolved(c.Resource, replicas.Failures{replicas.Failure{Host: heard.slow, Err: ctx.Err()}})
			}
		case heard.lacking > 0:
			if late || heard.newest.Sub(start) >= discoveryLag {
				return c, unknown{view.whyUnknown(c.Resource)}
			}
		default:
			if guessed, ok, err := guess(c, heard.unheard == 0); ok {
				return guessed, err
			}
			if late || heard.unheard == 0 && heard.denied == len(heard.failed) {
				return c, Unresolved(c.Resource, heard.failed)
			}
		}
		cat.Refresh(0)
		select {
		case <-view.replaced:
		case <-members.Replaced:
		case <-patience.C:
			impatient = true
		case <-ctx.Done():
		}
	}
}

// whyUnknown blames the spelling only if no API that may have it is down.
func (v view) whyUnknown(spelling string) error {
	_, group, qualified := strings.Cut(strings.ToLower(strings.TrimSpace(spelling)), ".")
	var down []string
	for _, d := range v.discoveries {
		for _, api := range d.Down {
			if !qualified || group == api.Group || group == api.Version+"."+api.Group {
				down = append(down, api.String())
			}
		}
	}
	if len(down) == 0 {
		return v.entries.Unknown(spelling)
	}
	why := cause.APIDown(cause.Private(spelling), cause.FirstFew(slices.Compact(slices.Sorted(slices.Values(down)))))
	if !qualified {
		return cause.New("%s; among the others, %s", why, cause.Private(v.entries.Unknown(spelling).Error()))
	}
	return why
}

// unknown is an error that is also cause.ErrUnknownResource.
type unknown struct{ error }

func (e unknown) Unwrap() []error { return []error{e.error, cause.ErrUnknownResource} }

func (e unknown) Words(to cause.Audience) string { return cause.Of(e.error).Words(to) }

func (v view) resolve(c tier.Claim) (_ tier.Claim, ok bool, err error) {
	if e, ok := v.entries.Find(c.Resource); ok {
		c, err = e.Bind(c)
		return c, true, err
	}
	if !v.isSeveral(c.Resource) {
		return c, false, nil
	}
	if c.Name != "" || c.Deleted.Name != "" {
		err = tier.Invalidf("resource", "%.80q stands for several resources: with a name, give the object's own", c.Resource)
	}
	return c, true, err
}

// answers sums up what the hosts have said since a name was asked for that none of them lists.
type answers struct {
	// lacking counts the whole discoveries, and newest is when the last of those began.
	lacking int
	newest  time.Time
	// failed holds the errors of the others, of which denied are final.
	failed replicas.Failures
	denied int
	// unheard counts the hosts that have not answered. slow is one of them whose heartbeat passes.
	unheard int
	slow    *replicas.Host
}

func (v view) heardSince(start time.Time, hosts []*replicas.Host, members *replicas.View) (a answers) {
	for _, h := range hosts {
		switch d := v.discoveries[h]; {
		case d.began.Before(start):
			a.unheard++
			alive := func(r replicas.Replica) bool { return r.Host == h && r.Tried && r.Fault == nil }
			if slices.ContainsFunc(members.Replicas, alive) {
				a.slow = h
			}
		case d.err != nil:
			a.failed = append(a.failed, replicas.Failure{Host: h, Err: d.err})
			if wire.IsDenied(d.err) {
				a.denied++
			}
		default:
			if a.lacking++; d.began.After(a.newest) {
				a.newest = d.began
			}
		}
	}
	return a
}

// guess resolves a claim without discovery, so that the members can each say what is wrong with them.
// A custom name may be a singular or a short one, so it is not guessed while a host may yet answer.
func guess(c tier.Claim, allFailed bool) (_ tier.Claim, ok bool, err error) {
	guessed, err := resource.Offline(c)
	if _, builtin := resource.Builtin(c.Resource); builtin {
		return guessed, true, err
	}
	// Under a wrong guess any object is absent, which these claims would take for a yes.
	return guessed, allFailed && err == nil && !c.Printed && (!c.Latest || c.Name == ""), nil
}

// WithVersion completes a guess that lacks the version of its resource, once discovery has it.
func (cat *Catalog) WithVersion(c tier.Claim) (tier.Claim, error) {
	if c.Resolved.Plural == "" || c.Resolved.Version != "" {
		return c, nil
	}
	if e, ok := cat.view().entries.Find(c.Resource); ok {
		return e.Bind(c)
	}
	cat.Refresh(discoveryEvery)
	return c, nil
}

// Unresolved is the error for a resource that no host could look up.
func Unresolved(spelling string, failed replicas.Failures) error {
	return cause.CannotLookUp(cause.Private(spelling), failed)
}

// patienceWithin leaves a question half of its time.
func patienceWithin(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return min(resolvePatience, time.Until(deadline)/2)
	}
	return resolvePatience
}
