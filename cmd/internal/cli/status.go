package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rvobserver/rvobserver/cmd/internal/config"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/internal/health"
	"github.com/rvobserver/rvobserver/observer"
)

func (a *app) statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the members, their positions and their lag",
		Long: `Show the members, their positions and their lag.

It also compares their data, as check latest does.
It exits 0 if the cluster is healthy and 1 if not; 2 for a mistake, 3 if there is no status to be had.
To gate a write or an upgrade, use check.`,
		Example: `  rvobserver status --endpoints 127.0.0.1:2379
  rvobserver status --resource configmaps --resource deployments.apps
  rvobserver status --server http://127.0.0.1:8379 -o json`,
		Args: atMost(0),
	}
	format := addOutput(cmd.Flags())
	hash := true
	flags := config.Define(cmd.Flags(), "Verdict", config.Option{
		Name: "hash", Once: true, Parser: config.Switch(&hash),
		Usage: "the members must also hold the same data. On unless --hash=false, which asks for their positions alone",
	})
	loader := config.NewLoader(config.Status, cmd.Flags(), a.Getenv)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		asJSON, formatErr := format.isJSON()
		settings, _, settingsErr := loader.Load()
		if err := errors.Join(flags.Parse(), formatErr, settingsErr); err != nil {
			return err
		}
		if !hash && settings.Remote.URL != "" {
			return errors.New("--hash=false: the status of a service holds what it has compared by itself: leave it out")
		}
		status, failure := a.status(cmd.Context(), settings, hash)
		if failure != nil {
			a.exit = exitCode(failure.Err())
		} else if !status.Healthy {
			a.exit = exitNotYet
		}
		if cmd.Context().Err() != nil {
			failure, a.exit = new(interrupted(observer.Report{})), exitInterrupted
		}
		switch {
		case failure != nil && asJSON:
			a.printJSON(failure)
		case failure != nil:
			a.printError(failure.For(cause.Command).Message)
		case asJSON:
			a.printJSON(status)
		default:
			if settings.Remote.URL == "" {
				status = byReplica(status, len(settings.Clusters[settings.ClusterName].Resources))
			}
			a.print(a.statusText(status))
		}
		return nil
	}
	return cmd
}

// status gives the status, or the reason why there is none.
func (a *app) status(ctx context.Context, s config.Settings, hash bool) (health.Status, *observer.Report) {
	type outcome struct {
		status  health.Status
		failure *observer.Report
	}
	update, stop := showProgress(a, progressBar)
	defer stop()
	defer a.relayStderr()()
	o, ok := runWithTimeout(ctx, s.Timeout, func(ctx context.Context, background func(func(context.Context))) outcome {
		if s.Remote.URL != "" {
			service, err := newClient(s)
			if err != nil {
				return outcome{failure: new(invalid(err))}
			}
			defer service.Close()
			status, err := service.Status(ctx)
			if err != nil {
				return outcome{failure: new(fromService(observer.Refusal(err), err))}
			}
			return outcome{status: status}
		}
		c, err := a.newCluster(s, s.ClusterName, clusterOptions{survey: true})
		if err != nil {
			return outcome{failure: new(invalid(err))}
		}
		background(c.runTiers)
		opts := health.SurveyOptions{SkipHash: !hash, OpenEnded: s.IsDefault("timeout"), Progress: update}
		return outcome{status: c.monitor.Survey(ctx, opts)}
	})
	if !ok {
		o.failure = new(observer.Refusal(a.noAnswer(s, s.Timeout)))
	}
	return o.status, o.failure
}

// byReplica merges the resources into one row for each replica, if there are more of them than were named.
func byReplica(s health.Status, named int) health.Status {
	first := slices.IndexFunc(s.Tiers, func(t health.TierStatus) bool { return t.Tier == observer.APIServer })
	if first < 0 || len(s.Tiers)-first <= max(named, 1) {
		return s
	}
	resources := s.Tiers[first:]
	merged := resources[0]
	merged.Resource, merged.Members, merged.Current = resourceCount(len(resources)), slices.Clone(merged.Members), 0
	for i := range merged.Members {
		m := &merged.Members[i]
		var inTheWay []string
		for _, t := range resources {
			j := slices.IndexFunc(t.Members, func(other health.MemberStatus) bool { return other.Name == m.Name })
			if j < 0 {
				continue
			}
			part := t.Members[j]
			m.LagSeconds, m.ResourceVersion = max(m.LagSeconds, part.LagSeconds), max(m.ResourceVersion, part.ResourceVersion)
			if part.State == health.StateCurrent {
				continue
			}
			if inTheWay = append(inTheWay, t.Resource); tier.Worse(part.State, m.State) {
				m.State, m.Message = part.State, part.Message
			}
		}
		if len(inTheWay) > 0 && len(inTheWay) < len(resources) {
			m.Message = strings.TrimSuffix("in "+cause.FirstFew(inTheWay)+": "+m.Message, ": ")
		} else if len(inTheWay) == 0 && m.Voting {
			merged.Current++
		}
	}
	s.Tiers = append(slices.Clone(s.Tiers[:first]), merged)
	return s
}

func (a *app) statusText(s health.Status) string {
	var rows [][]string
	var summary, problems []string
	var firstCause string
	for _, t := range s.Tiers {
		if t.Resource == resource.Every {
			t.Resource = "all resources"
		}
		for _, m := range t.Members {
			lag := ""
			if m.Up || m.LagSeconds > 0 {
				lag = seconds(m.LagSeconds)
			}
			rows = append(rows, append(memberCells(t.Tier, t.Resource, m.Identity, m.State, m.ResourceVersion), lag, m.Message))
			problem := strings.Replace(m.Name+" is "+string(m.State), " is diverged", " has diverged", 1)
			if m.State != health.StateCurrent && m.State != observer.StateUnready && !slices.Contains(problems, problem) {
				if problems = append(problems, problem); len(problems) == 1 {
					firstCause = m.Message
				}
			}
		}
		count := fmt.Sprintf("%d of %d %s current", t.Current, t.Total, t.Tier.Members())
		if t.Resource != "" {
			count += " for " + t.Resource
		}
		summary = append(summary, fmt.Sprintf("%s, %d required", count, t.Required))
		if len(t.Alarms) > 0 {
			summary = append(summary, cause.AlarmsRaised(t.Alarms).Error())
		}
	}
	// The table has every cause. The last line, which may be all that a log keeps, has one.
	if firstCause != "" {
		problems[0] += ": " + firstCause
	}
	summary = slices.Concat(summary, problems, s.Uncompared, s.Narrowed)
	if c := s.Canary; c != nil && !c.LastRun.IsZero() {
		summary = append(summary, "canary: "+string(c.Verdict))
	}

	if scrub := s.Scrub; scrub != nil && !scrub.LastRun.IsZero() {
		summary = append(summary, "scrub: "+string(scrub.Verdict))
	}

	var events [][]string
	for _, d := range s.Divergences {
		events = append(events, []string{d.Time.UTC().Format(time.RFC3339), "divergence", strings.Join(d.Members, ", ") + ": " + d.Message})
	}
	for _, f := range s.FailedChecks[:min(len(s.FailedChecks), 5)] {
		events = append(events, []string{f.Time.UTC().Format(time.RFC3339), string(f.Verdict), f.Message})
	}
	slices.SortStableFunc(events, func(a, b []string) int { return strings.Compare(a[0], b[0]) })

	word := "unhealthy"
	if s.Healthy {
		word = "healthy"
	}
	return table(memberHeader("LAG", "NOTE"), rows) + table([]string{"RECENTLY", "FAILURE", "CAUSE"}, events) +
		stopLines(s) + warningLines(s.Warnings) + a.headline(word, s.Healthy) + ": " + printable(strings.Join(summary, "; ")) + "\n"
}

// stopLines is what somebody who is about to stop a host should know.
func stopLines(s health.Status) (lines string) {
	for _, t := range s.Tiers {
		if t.Spare != nil {
			etcd := strings.TrimSuffix("etcd for "+t.Resource, " for ")
			lines += printable(fmt.Sprintf("spare: %d more of the members of %s may fail", *t.Spare, etcd)) + "\n"
		}
	}
	if s.Lock != nil {
		lines += "lock: " + printable(s.Lock.Message) + "\n"
	}
	return lines
}
