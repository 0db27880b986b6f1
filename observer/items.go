package observer

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/elapsed"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// ObserveItems answers q for the claims of each item, in place of q's own, under one timeout. The verdict
// is that of the first item that has diverged or else of the first that was not observed, if there is one.
func (o *Observer) ObserveItems(ctx context.Context, q Question, items []Item) Report {
	start := time.Now()
	if len(items) == 0 || slices.ContainsFunc(items, func(item Item) bool { return len(item) == 0 }) {
		return Refusal(tier.Invalidf("items", "there is nothing to check"))
	}
	// An item stands for a write, also where it has no name.
	// If a comparison is asked for, the first of each scope makes that of its caches, and they share that of etcd.
	firstOf := map[[2]string]*Claim{}
	scopeOf := func(item Item) [2]string { return [2]string{item[0].Resource, item[0].Namespace} }
	if q.Hash || len(q.Stopping) > 0 {
		for _, item := range slices.Backward(items) {
			firstOf[scopeOf(item)] = &item[0]
		}
	}
	if len(firstOf) > 1 {
		ctx = withSharedRuns(ctx)
	}
	ask := func(item Item) Report {
		q := q
		if firstOf[scopeOf(item)] != &item[0] {
			q.Hash, q.SkipHash = false, true
		}
		return o.observeItem(ctx, q, item, start)
	}
	reports := async.Map(items, ask)
	// A dry run may have passed before the change that another item waited for, and fail after it.
	isDryRun := func(item Item) bool { return item[0].Expect.IsDryRun() }
	if len(items) > 1 && slices.ContainsFunc(items, isDryRun) && decisive(reports).OK {
		var again sync.WaitGroup
		for i, item := range items {
			if isDryRun(item) {
				again.Go(func() { reports[i] = ask(item) })
			}
		}
		again.Wait()
	}
	all := Combine(reports)
	all.ElapsedSeconds = elapsed.Seconds(start)
	if q.SkipHash && len(q.Stopping) > 0 {
		all = all.Narrow(cause.PositionsAlone)
	}
	return all.Narrow(omissions(reports)...)
}

func (o *Observer) observeItem(ctx context.Context, q Question, item Item, start time.Time) Report {
	r := decisive(async.Map(item, func(c Claim) Report {
		q := q
		q.Claim = c
		return o.observeDeclared(ctx, q.withDefaults(), start)
	}))
	about := item[0]
	if about.Declared != nil {
		about = o.known(about) // An object that has no namespace was given the default one all the same.
		r.Origin, r.Expect = about.Declared.Origin, about.Expect
	}
	r.Key, r.Resource, r.Namespace, r.Name = about.Key, about.Resource, about.Namespace, about.Name
	return r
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
	subject := first.Subject()
	if first.Origin != "" {
		subject = cmp.Or(first.Name, subject) + " (" + first.Origin + ")"
	}
	switch {
	case len(items) == 1 && (first.OK || first.Origin == ""):
		all.Narrowed = first.Narrowed
		return all
	case len(items) == 1:
		return all.Because(cause.New("%s: %s", cause.Private(subject), first.why()))
	case first.OK:
		return all.Because(cause.New("%d of %d items observed", observed, len(items))).Narrow(first.Narrowed...)
	}
	return all.Because(cause.New("%d of %d items observed; %s: %s", observed, len(items), cause.Private(subject), first.why()))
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
		first = first.Narrow(r.Narrowed...)
	}
	return first
}
