package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/rvobserver/rvobserver/cmd/internal/config"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/health"
	"github.com/rvobserver/rvobserver/observer"
)

func (a *app) statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show every server, its position and its lag",
		Long: `Show every server, its position and its lag.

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
		Usage: "the servers must also hold the same data. On unless --hash=false, which asks for their positions alone",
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
