// Package locking lets one host at a time be stopped. The lock is given on the evidence of a question
// about stopping, and given back only on evidence too.
package locking

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/hosts"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

const (
	pollEvery = 250 * time.Millisecond
	// tellEvery is how long a wait lasts before it is worth a line.
	tellEvery = time.Second
	// lastingLooks is how many looks in a row must find an obstacle. Under writes, a sound member is often behind at one.
	lastingLooks = 3
	// shortestQuestion lets the last question before a deadline hear the members.
	shortestQuestion = 2 * time.Second
)

// Observer answers questions about the Locker's tiers.
type Observer interface {
	Observe(context.Context, observer.Question) observer.Report
}

// Locker takes and releases the lock for one host. Its answers are reports, whose verdicts are those of a check.
type Locker struct {
	Observer Observer
	// Tiers are kept running by the caller. etcd comes first, so that all callers race for the same record.
	Tiers []tier.Backend
	// Host holds whatever Question.Stopping takes, and By says who asks.
	Host []string
	By   string
	// Question gives the scope, and the timeout of each wait.
	Question observer.Question
	// Settle, unless it is zero, is how long the host must stay up for a release where nothing on it has restarted.
	Settle time.Duration
	// Say is told of each step, and of what is awaited.
	Say func(cause.Text)
}

func (l *Locker) host() string { return strings.Join(l.Host, " ") }

func (l *Locker) question(deadline time.Time) observer.Question {
	q := l.Question
	q.Latest, q.Timeout = true, max(time.Until(deadline), shortestQuestion)
	return q
}

// ask says what the question waits for: each obstacle once, and only if it lasts.
func (l *Locker) ask(ctx context.Context, q observer.Question) observer.Report {
	var standing atomic.Pointer[observer.Report]
	q.Progress = func(r observer.Report) { standing.Store(&r) }
	answer := make(chan observer.Report, 1)
	go func() { answer <- l.Observer.Observe(ctx, q) }()
	told, looks := map[string]bool{}, map[string]int{}
	for {
		select {
		case report := <-answer:
			return report
		case <-time.After(tellEvery):
		}
		before := looks
		looks = map[string]int{}
		for _, o := range obstacles(standing.Load()) {
			if looks[o.key] = before[o.key] + 1; looks[o.key] >= lastingLooks && !told[o.key] {
				told[o.key] = true
				l.Say(cause.New("waiting: %s", o.text))
			}
		}
	}
}

// An obstacle keeps its key while the figures and resources in its text change.
type obstacle struct{ key, text string }

func obstacles(r *observer.Report) (all []obstacle) {
	switch {
	case r == nil:
		return nil
	case r.Held != nil:
		return []obstacle{{r.Held.Error(), r.Held.Error()}}
	}
	for _, t := range r.Tiers {
		for _, m := range t.Members {
			if isFault(m) && m.State != observer.StatePending && m.Reason != string(cause.Unconfirmed) {
				key := fmt.Sprintf("%s %s is %s", t.Tier, m.Name, m.State)
				all = append(all, obstacle{key, strings.TrimSuffix(key+": "+m.Cause.Words(cause.Command), ": ")})
			}
		}
	}
	if len(all) == 0 {
		return []obstacle{{text: "the servers are being checked and compared"}}
	}
	return all
}

func isFault(m observer.MemberReport) bool {
	left := m.State != observer.StateStopping && m.State != observer.StateDuplicate
	return left && m.State != observer.StateObserved && (m.Voting || m.State == observer.StateDiverged)
}

// cluster is the members of each tier at one moment.
type cluster map[tier.Name]tier.Processes

func (l *Locker) look(ctx context.Context) cluster {
	now := cluster{}
	for i, processes := range async.Map(l.Tiers, func(t tier.Backend) tier.Processes { return t.Processes(ctx) }) {
		now[l.Tiers[i].Name()] = processes
	}
	return now
}

func (c cluster) members() (all []hosts.Member) {
	for _, name := range []tier.Name{tier.Etcd, tier.APIServer} {
		for _, p := range c[name].All {
			all = append(all, hosts.Member{Tier: name, Identity: p.Identity})
		}
		for _, who := range c[name].Gone {
			all = append(all, hosts.Member{Tier: name, Identity: who})
		}
	}
	return all
}

// untried reports whether a member of the host may be up although it does not seem so.
func (c cluster) untried(host []string) bool {
	return slices.ContainsFunc(hosts.Named(c.members(), host...), func(m hosts.Member) bool {
		return slices.ContainsFunc(c[m.Tier].All, func(p tier.Process) bool { return p.Untried && p.Name == m.Name })
	})
}

// unknown says why there may be more members.
func (c cluster) unknown() *cause.Cause {
	for _, processes := range c {
		if processes.Unknown != nil {
			return processes.Unknown
		}
	}
	return nil
}

func (l *Locker) has(name tier.Name) bool {
	return slices.ContainsFunc(l.Tiers, func(t tier.Backend) bool { return t.Name() == name })
}

func yes(why *cause.Cause) observer.Report {
	return observer.Report{OK: true, Verdict: observer.VerdictObserved}.Because(why)
}

func notYet(why *cause.Cause) observer.Report {
	return observer.Report{Verdict: observer.VerdictTimeout}.Because(why)
}
