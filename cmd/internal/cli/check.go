package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/rvobserver/rvobserver/cmd/internal/config"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/internal/health"
	"github.com/rvobserver/rvobserver/observer"
)

const checkHelp = `Wait until a write has reached every etcd member and kube-apiserver replica.

VERSION is an etcd revision or a Kubernetes resourceVersion, and latest is everything written so far.
With manifests or KIND/NAME, each object must also exist as it was applied, and be in effect.

Exit codes:
  0  observed     yes
  1  timeout      not yet; asking again may help
  2  invalid      the question cannot be asked
  3  unavailable  too few servers can answer
  4  mismatch     it is not the write or object that you meant; or expired: it is too old to tell
  5  diverged     a server holds wrong data`

const checkExamples = `  rvobserver check latest -f operator/                            # what I applied is in effect
  kubectl create cm prices -o json | rvobserver check -f -        # this write has arrived
  rvobserver check 4711 --resource cm -n shop --name prices       # the same, by its version
  rvobserver check latest --endpoints 127.0.0.1:2379              # every etcd member is current
  sudo rvobserver check latest --stopping cp2 --kubeadm           # it is safe to stop the host cp2`

func (a *app) checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "check (VERSION | latest [KIND/NAME...] | [latest] -f FILE | --admits FILE | --rejects FILE | --canary)",
		Short:             "Wait until a write has reached every server",
		Long:              checkHelp,
		Example:           checkExamples,
		Args:              checkArgs,
		ValidArgsFunction: cobra.FixedCompletions([]string{"latest"}, cobra.ShellCompDirectiveNoFileComp),
	}
	flags := addCheckFlags(cmd.Flags())
	format, quiet := addOutput(cmd.Flags()), false
	quietFlag := config.Define(cmd.Flags(), "Output", config.Option{
		Name: "quiet", Shorthand: "q", Parser: config.Switch(&quiet),
		Usage: "print nothing, unless the question is invalid: the exit code is the answer",
	})
	loader := config.NewLoader(config.Check, cmd.Flags(), a.Getenv)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		asJSON, formatErr := format.isJSON()
		settings, _, settingsErr := loader.Load()
		if err := errors.Join(flags.parse(args), quietFlag.Parse(), formatErr, settingsErr); err != nil {
			return err
		}
		to := cause.Command
		if asJSON {
			to = cause.API
		}
		ctx = context.WithValue(ctx, cause.AudienceKey{}, to)
		var report observer.Report
		if q, err := a.readQuestion(ctx, flags, args, settings); err != nil {
			report = invalid(err)
		} else {
			report = a.ask(ctx, q, settings, quiet)
		}
		report, a.exit = report.For(to), exitCode(report.Err())
		if ctx.Err() != nil {
			report, a.exit = interrupted(report), exitInterrupted
		}
		switch {
		case asJSON && !quiet:
			a.printJSON(report)
		case report.Verdict == observer.VerdictInvalid:
			a.printError(report.Message)
		case !quiet:
			a.print(a.reportText(report))
		}
		return nil
	}
	return cmd
}

// interrupted keeps the partial results of r, but never reports success.
func interrupted(r observer.Report) observer.Report {
	if r.OK || len(r.Tiers)+len(r.Items) == 0 {
		return observer.Report{Verdict: observer.VerdictTimeout, Message: "interrupted", ElapsedSeconds: r.ElapsedSeconds}
	}
	r.Message = "interrupted; " + r.Message
	return r
}

// ask returns soon after the question's timeout, even if a member or credential plugin hangs.
func (a *app) ask(ctx context.Context, q checkRequest, s config.Settings, quiet bool) observer.Report {
	start := time.Now()
	if !quiet {
		update, stop := showProgress(a, whoIsAwaited)
		defer stop()
		q.Progress = update
	}
	defer a.relayStderr()()
	limit := q.Timeout
	if q.canary {
		limit += health.CanaryTidyTimeout
	}
	report, ok := runWithTimeout(ctx, limit, func(ctx context.Context, background func(func(context.Context))) observer.Report {
		if s.Remote.URL != "" {
			return askService(ctx, q, s)
		}
		return a.askMembers(ctx, q, s, background)
	})
	if !ok {
		report = observer.Report{Verdict: observer.VerdictUnavailable, Message: a.noAnswer(s, q.Timeout).Error()}
	}
	if report.Verdict != observer.VerdictInvalid && report.ElapsedSeconds == 0 {
		report.ElapsedSeconds = time.Since(start).Round(time.Microsecond).Seconds()
	}
	return report
}

func (a *app) noAnswer(s config.Settings, timeout time.Duration) error {
	if s.Remote.URL != "" {
		return fmt.Errorf("no answer from the service at %s within %v", s.Remote.URL, timeout)
	}
	if a.hasPlugin.Load() {
		return fmt.Errorf("no answer within %v: does the kubeconfig's credential plugin hang?", timeout)
	}
	return fmt.Errorf("no answer within %v: rvobserver itself was held up; is this machine overloaded, or does a file that it reads hang?", timeout)
}

func (a *app) askMembers(ctx context.Context, q checkRequest, s config.Settings, background func(func(context.Context))) observer.Report {
	if q.Cluster != "" && q.Cluster != s.ClusterName {
		return invalid(fmt.Errorf("cluster: the input is about the cluster %.60q: name it with --cluster-name too", q.Cluster))
	}
	if q.Resource != "" {
		// The question's own resource replaces those of the settings.
		cfg := s.Clusters[s.ClusterName]
		cfg.Resources = nil
		s.Clusters = map[string]config.Cluster{s.ClusterName: cfg}
	}
	s.Quorum, s.Timeout = q.Quorum, q.Timeout
	c, err := a.newCluster(s, s.ClusterName, clusterOptions{direct: true, only: q.Tier, objects: q.aboutObjects()})
	if err != nil {
		return invalid(err)
	}
	background(c.runTiers)
	if q.canary {
		return c.monitor.Canary(ctx, q.Question)
	}
	if q.Latest && q.Resource == "" && len(q.Items) == 0 && c.everyResource {
		q.Resource = resource.Every
	}
	return c.askInContextNamespace(ctx, q.Request)
}
