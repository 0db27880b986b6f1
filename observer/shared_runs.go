package observer

import (
	"context"

	"github.com/rvobserver/rvobserver/observer/internal/compare"
)

// sharedRuns lets the items of one input compare all of etcd once between them.
type sharedRuns struct {
	// turn guards last.
	turn *compare.Turn
	last *outcome
}

type sharedRunsKey struct{}

// withSharedRuns is for questions that began together and differ only in their claims.
func withSharedRuns(ctx context.Context) context.Context {
	return context.WithValue(ctx, sharedRunsKey{}, &sharedRuns{turn: compare.NewTurn()})
}

// sharedRunsOf returns nil for a question that stands alone.
func sharedRunsOf(ctx context.Context) *sharedRuns {
	s, _ := ctx.Value(sharedRunsKey{}).(*sharedRuns)
	return s
}

// next returns a result that is newer than known, from a run of its own if there is none. It is nil if ctx has ended.
func (s *sharedRuns) next(ctx context.Context, known *outcome, opts DiffOptions, run func(DiffOptions) *outcome) *outcome {
	show := opts.Progress
	var ahead DiffProgress
	advanced := func(p DiffProgress) {
		// The runs ahead may be several, and each starts at zero.
		ahead = DiffProgress{Tier: p.Tier, Done: max(ahead.Done, p.Done), Total: p.Total, Objects: ahead.Objects + 1}
		show(ahead)
	}
	if s.turn.Take(ctx, advanced) != nil {
		return nil
	}
	defer s.turn.Release()
	if s.last == known {
		opts.Progress = func(p DiffProgress) {
			s.turn.Advance(p)
			show(p)
		}
		result := run(opts)
		if ctx.Err() != nil {
			return nil
		}
		s.last = result
	}
	return s.last
}
