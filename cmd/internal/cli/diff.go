package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rvobserver/rvobserver/cmd/internal/config"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/observer"
)

const diffHelp = `Compare the etcd members with each other, and each replica's cache with its etcd.
Name the keys and objects that differ, and the side that has them wrong. No value is shown.

Exit codes:
  0  equal        every server was read, and all agree
  1  timeout      a server is down or behind, or the time ran out
  2  invalid      a bad flag or setting
  3  unavailable  a server refuses us, or a whole tier is silent
  4  mismatch     no key is under --prefix
  5  diverged     something differs`

func (a *app) diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff",
		Short: "Name the keys and objects that differ between the servers",
		Long:  diffHelp,
		Example: `  rvobserver diff --endpoints 127.0.0.1:2379 --prefix /app/
  rvobserver diff --resource cm -n shop -o json`,
		Args: atMost(0),
	}
	opts := observer.DiffOptions{
		Timeout: observer.DefaultDiffTimeout, Rate: observer.DefaultDiffRate, Limit: observer.DefaultDiffLimit,
	}
	flags := config.Define(cmd.Flags(), "Comparison", diffFlags(&opts)...)
	format := addOutput(cmd.Flags())
	loader := config.NewLoader(config.Diff, cmd.Flags(), a.Getenv)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		asJSON, formatErr := format.isJSON()
		settings, _, settingsErr := loader.Load()
		if err := errors.Join(flags.Parse(), formatErr, settingsErr); err != nil {
			return err
		}
		opts.OpenEnded = !cmd.Flags().Changed("timeout")
		report, err := a.diff(cmd.Context(), opts, settings)
		if err != nil {
			return err
		}
		if a.exit = exitCode(report.Err()); !asJSON {
			report = report.For(cause.Command)
		}
		if cmd.Context().Err() != nil && !report.OK {
			report.Message, a.exit = "interrupted; "+report.Message, exitInterrupted
		}
		switch {
		case asJSON:
			a.printJSON(report)
		case report.Verdict == observer.VerdictInvalid:
			a.printError(report.Message)
		default:
			a.print(a.diffText(report))
		}
		return nil
	}
	return cmd
}

// diffFlags are never settings. A timeout that suits a question would cut a comparison short.
func diffFlags(opts *observer.DiffOptions) []config.Option {
	bytes := config.Bytes(&opts.Rate, "0")
	rate := config.Parser{Read: func(text string) error { return bytes.Read(strings.TrimSuffix(text, "/s")) }}
	return []config.Option{
		{Name: "prefix", Once: true, Parser: config.Verbatim(&opts.Prefix),
			Usage: "compare only the etcd keys under this `prefix`"},
		{Name: "namespace", Shorthand: "n", Once: true, Parser: config.Text(&opts.Namespace),
			Usage: "compare only the objects of this `namespace`"},
		{Name: "tier", Once: true, Parser: config.OneOf(&opts.Tier, observer.Etcd, observer.APIServer),
			Usage: "compare only this `tier`: etcd or apiserver (default: all that are configured)"},
		{Name: "timeout", Once: true, Parser: config.Duration(&opts.Timeout),
			Usage: "how long it may take: a `duration`, or a number of seconds (default: as long as it advances)"},
		{Name: "rate", Once: true, Parser: rate,
			Usage: "most `bytes` to read from a server in a second, or 0 for no bound (default 32Mi)"},
		{Name: "limit", Once: true, Parser: config.Count(&opts.Limit, 0),
			Usage: "`number` of differences to show, or 0 for all; the rest are counted (default 100)"},
	}
}

// diff returns an error for a mistake in the settings.
func (a *app) diff(ctx context.Context, opts observer.DiffOptions, s config.Settings) (observer.DiffReport, error) {
	// The resources of a file or a variable are the caches that matter. Only the flag narrows etcd too.
	if cfg := s.Clusters[s.ClusterName]; s.FromFlag("resource") {
		opts.Resources, cfg.Resources = cfg.Resources, nil
		s.Clusters = map[string]config.Cluster{s.ClusterName: cfg}
	}
	c, err := a.newCluster(s, s.ClusterName, clusterOptions{direct: true, only: opts.Tier, objects: len(opts.Resources) > 0})
	if err != nil {
		return observer.DiffReport{}, err
	}
	update, stop := showProgress(a, progressBar)
	defer stop()
	opts.Progress = update
	defer a.relayStderr()()
	report, ok := runWithTimeout(ctx, opts.Timeout, func(ctx context.Context, background func(func(context.Context))) observer.DiffReport {
		background(c.runTiers)
		return c.observer.Diff(ctx, opts)
	})
	if !ok {
		why := a.noAnswer(config.Settings{}, opts.Timeout)
		report = observer.DiffReport{Verdict: observer.VerdictUnavailable, Message: why.Error()}
	}
	return report, nil
}
