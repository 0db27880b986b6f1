package observer

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rvobserver/rvobserver/internal/async"
	"github.com/rvobserver/rvobserver/internal/cause"
	"github.com/rvobserver/rvobserver/internal/elapsed"
)

// ObserveItems answers q for the claims of each item, in place of q's own, under one timeout. The verdict
// is that of the first item that has diverged or else of the first that was not observed, if there is one.
func (o *Observer) ObserveItems(ctx context.Context, q Question, items []Item) Report {
	start := time.Now()
	if len(items) == 0 || slices.ContainsFunc(items, func(item Item) bool { return len(item) == 0 }) {
		return Refusal(Invalidf("items", "there is nothing to check"))
	}
	all := Combine(async.Map(items, func(item Item) Report {
		r := decisive(async.Map(item, func(c Claim) Report {
			q := q
			q.Claim = c
			return o.observe(ctx, q.withDefaults(), start)
		}))
		r.Key, r.Resource, r.Namespace, r.Name = item[0].Key, item[0].Resource, item[0].Namespace, item[0].Name
		return r
	}))
	all.ElapsedSeconds = elapsed.Seconds(start)
	return all
}

// Combine returns the report of one or more items, and moves their warnings up to it.
// For this module's canary only; others use ObserveItems.
func Combine(items []Report) Report {
	first := decisive(items)
	all := Report{OK: first.OK, Verdict: first.Verdict, Message: first.Message, cause: first.cause, Warnings: first.Warnings, Items: items}
	observed := 0
	for i := range items {
		items[i].Warnings = nil
		if items[i].OK {
			observed++
		}
	}
	switch {
	case len(items) == 1:
		return all
	case first.OK:
		return all.Because(cause.New("%d of %d items observed", observed, len(items)))
	}
	return all.Because(cause.New("%d of %d items observed; %s: %s", observed, len(items), cause.Private(first.Subject()), first.why()))
}

// Subject names what an item is about: its key, its object or else its version.
func (r Report) Subject() string {
	switch {
	case r.Key != "":
		return r.Key
	case r.Resource != "":
		return strings.TrimSpace(strings.TrimSuffix(r.Resource, ".") + " " + strings.Trim(r.Namespace+"/"+r.Name, "/"))
	}
	return "version " + cmp.Or(r.ResourceVersion, "unknown")
}

// Deciding returns the index of the item that gave r its verdict, or -1 if r has no items.
func (r Report) Deciding() int {
	if i := slices.IndexFunc(r.Items, func(item Report) bool { return item.Verdict == VerdictDiverged }); i >= 0 || len(r.Items) == 0 {
		return i
	}
	return max(slices.IndexFunc(r.Items, func(item Report) bool { return !item.OK }), 0)
}

// decisive returns the report that speaks for several, with the warnings of all.
func decisive(reports []Report) Report {
	first := reports[Report{Items: reports}.Deciding()]
	first.Warnings = nil
	for _, r := range reports {
		first.Warnings = union(first.Warnings, r.Warnings...)
	}
	return first
}
