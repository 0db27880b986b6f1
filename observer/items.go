package observer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// ObserveItems answers q for the claims of each item, in place of q's own, under one timeout.
// The verdict is that of the first item that was not observed, if there is one.
func (o *Observer) ObserveItems(ctx context.Context, q Question, items []Item) Report {
	start := time.Now()
	if len(items) == 0 || slices.ContainsFunc(items, func(item Item) bool { return len(item) == 0 }) {
		return Refusal(Invalidf("items", "there is nothing to check"))
	}
	reports := concurrently(items, func(item Item) Report {
		r := firstNo(concurrently(item, func(c Claim) Report {
			q := q
			q.Claim = c
			return o.observe(ctx, q.withDefaults(), start)
		}))
		r.Key, r.Resource, r.Namespace, r.Name = item[0].Key, item[0].Resource, item[0].Namespace, item[0].Name
		return r
	})

	first := firstNo(reports)
	all := Report{OK: first.OK, Verdict: first.Verdict, Message: first.Message, ElapsedSeconds: secondsSince(start), Items: reports}
	if len(reports) > 1 {
		observed := len(slices.DeleteFunc(slices.Clone(reports), func(r Report) bool { return !r.OK }))
		all.Message = fmt.Sprintf("%d of %d items observed", observed, len(reports))
		if !first.OK {
			all.Message += "; " + first.Subject() + ": " + first.Message
		}
	}
	return all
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

func concurrently[T any](inputs []T, answer func(T) Report) []Report {
	reports := make([]Report, len(inputs))
	var running sync.WaitGroup
	for i, input := range inputs[1:] {
		running.Go(func() { reports[i+1] = answer(input) })
	}
	reports[0] = answer(inputs[0])
	running.Wait()
	return reports
}

// firstNo returns the first report that is not OK, or else the first.
func firstNo(reports []Report) Report {
	return reports[max(slices.IndexFunc(reports, func(r Report) bool { return !r.OK }), 0)]
}
