package lock

import (
	"cmp"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/hosts"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

const (
	// othersFollow is how long after one restart the host's other process may be about to restart too.
	othersFollow = 30 * time.Second
	// clockSlack allows for the member's clock beside the taker's.
	clockSlack = 5 * time.Second
	// bootJitter is by how much Linux's time of boot, and with it that of a process's start, moves between two reads.
	bootJitter = time.Second
)

// Comeback follows a host until its processes have restarted. A command may return before its host goes down,
// so members that are up prove nothing by themselves.
type Comeback struct {
	Record *Record
	// Settle, unless it is zero, is how long the host must stay up where nothing restarts.
	Settle time.Duration

	// seenDown holds each member that has been missed, and last what the previous look showed of it.
	seenDown map[Member]bool
	last     map[Member]tier.Process
	// steadySince is when any of them last went, came or restarted.
	steadySince time.Time
}

// See takes in the members as they are now, and says what is still awaited, if anything.
func (c *Comeback) See(tiers map[tier.Name]tier.Processes, now time.Time) *cause.Cause {
	if c.last == nil {
		c.seenDown, c.last, c.steadySince = map[Member]bool{}, map[Member]tier.Process{}, now
	}
	var down, unchanged []string
	for _, m := range c.Record.Members {
		if why := tiers[m.Tier].Unknown; why != nil {
			return why
		}
		p, removed := c.find(m, tiers[m.Tier])
		if last, seen := c.last[m]; seen && (last.Up != p.Up || !last.Started.Equal(p.Started)) {
			c.steadySince = now
		}
		c.last[m], c.seenDown[m] = p, c.seenDown[m] || !p.Up && !p.Untried
		switch {
		case removed:
		case !p.Up:
			down = append(down, m.Name)
		case !c.restarted(m, p):
			unchanged = append(unchanged, m.Name)
		}
	}
	steady := now.Sub(c.steadySince)
	switch {
	case len(down) > 0:
		return cause.NotBack(cause.FirstFew(down))
	case len(unchanged) == 0, c.Settle > 0 && steady >= c.Settle:
		return nil
	case len(unchanged) < len(c.Record.Members) && steady >= othersFollow:
		return nil
	case len(unchanged) < len(c.Record.Members):
		wait := min(cmp.Or(c.Settle, othersFollow), othersFollow)
		return cause.PartlyRestarted(cause.FirstFew(unchanged), wait)
	case c.Settle > 0:
		return cause.Unsettled(c.Record.Holder(), c.Settle)
	}
	return cause.NoRestart(c.Record.Holder())
}

// find returns the member's present process. Where no register lists those that are down,
// only a successor tells a member that was removed from one that is rebooting.
func (c *Comeback) find(m Member, now tier.Processes) (_ tier.Process, removed bool) {
	isIt := func(p tier.Process) bool { return same(m.identity(), hosts.Member{Tier: m.Tier, Identity: p.Identity}) }
	if i := slices.IndexFunc(now.All, isIt); i >= 0 {
		return now.All[i], false
	}
	return tier.Process{}, now.Registered || len(now.All) >= c.Record.Voters[m.Tier]
}

// restarted goes by start times where there are any, since a member that was silent may only have been cut off.
func (c *Comeback) restarted(m Member, p tier.Process) bool {
	recent := p.Started.After(c.Record.Since.Add(-clockSlack))
	switch moved := p.Started.Sub(m.Started).Abs(); {
	case p.Started.IsZero():
		// One that told its start then may just be slow to now.
		return m.Started.IsZero() && (m.Down || c.seenDown[m])
	case !m.Started.IsZero():
		return moved > bootJitter || moved > 0 && recent
	case m.Down:
		return recent
	}
	return p.Started.After(c.Record.Since)
}
