package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rvobserver/rvobserver/cmd/internal/config"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/input"
	"github.com/rvobserver/rvobserver/observer"
)

const diffHelp = `Compare the etcd members with each other, and each replica's cache with its etcd.
Name the keys and objects that differ, and the side that has them wrong. No value is shown.

Exit codes:
  0  equal        every member was read, and all agree
  1  timeout      a member is down or behind, or the time ran out
  2  invalid      a bad flag or setting
  3  unavailable  a member refuses us, or a whole tier is silent
  4  mismatch     no key is under --prefix
  5  diverged     something differs`

func (a *app) diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff",
		Short: "Name the keys and objects that differ between the members",
		Long:  diffHelp,
		Example: `  rvobserver diff --endpoints 127.0.0.1:2379 --prefix /app/
  rvobserver diff --resource cm -n shop -o json`,
		Args: atMost(0),
	}
	flags := addDiffFlags(cmd.Flags())
	format := addOutput(flagGroup{cmd.Flags(), "Output"})
	loader := config.NewLoader(config.Diff, cmd.Flags(), a.Getenv)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		asJSON, formatErr := format.isJSON()
		opts, flagsErr := flags.parse()
		settings, _, settingsErr := loader.Load()
		if err := errors.Join(flagsErr, formatErr, settingsErr); err != nil {
			return err
		}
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
type diffFlags map[string]*config.Flag

func addDiffFlags(set *pflag.FlagSet) diffFlags {
	flags := diffFlags{}
	add := func(name, shorthand, usage string, choices ...string) {
		flags[name] = flagGroup{set, "Comparison"}.text(name, shorthand, usage, choices...)
	}
	add("prefix", "", "compare only the etcd keys under this `prefix`")
	add("namespace", "n", "compare only the objects of this `namespace`")
	add("tier", "", "compare only this `tier`: etcd or apiserver (default: all that are configured)", "etcd", "apiserver")
	add("timeout", "", "how long it may take: a `duration`, or a number of seconds (default 10m)")
	add("rate", "", "most `bytes` to read from a member in a second, or 0 for no bound (default 32Mi)")
	add("limit", "", "`number` of differences to show, or 0 for all; the rest are counted (default 100)")
	return flags
}

func (flags diffFlags) parse() (observer.DiffOptions, error) {
	opts := observer.DiffOptions{Timeout: observer.DefaultDiffTimeout, Rate: observer.DefaultDiffRate, Limit: observer.DefaultDiffLimit}
	var errs []error
	read := func(name, want string, set func(text string) bool) {
		switch f := flags[name]; {
		case len(f.Texts) == 0:
		case f.Check() != nil:
			errs = append(errs, fmt.Errorf("--%s: %w", name, f.Check()))
		case len(f.Texts) > 1:
			errs = append(errs, fmt.Errorf("--%s: is given more than once", name))
		case !set(f.Texts[0]):
			errs = append(errs, fmt.Errorf("--%s: %.60q is not valid: want %s", name, f.Texts[0], want))
		}
	}
	read("prefix", "", func(text string) bool { opts.Prefix = text; return true })
	read("namespace", "", func(text string) bool { opts.Namespace = strings.TrimSpace(text); return true })
	read("tier", "etcd or apiserver", func(text string) bool {
		opts.Tier = observer.TierName(strings.ToLower(strings.TrimSpace(text)))
		return opts.Tier == observer.Etcd || opts.Tier == observer.APIServer
	})
	read("timeout", "a duration above zero, such as 10m", func(text string) bool {
		timeout, ok := input.ParseTimeout(text)
		opts.Timeout = timeout
		return ok
	})
	read("rate", "bytes in a second, such as 32Mi or 500k, or 0 for no bound", func(text string) bool {
		rate, ok := config.ParseBytes(strings.TrimSuffix(strings.TrimSpace(text), "/s"))
		opts.Rate = rate
		return ok
	})
	read("limit", "a whole number, or 0 for all", func(text string) bool {
		limit, err := strconv.ParseUint(strings.TrimSpace(text), 10, 31)
		opts.Limit = int(limit)
		return err == nil
	})
	return opts, errors.Join(errs...)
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
	update, stop := showProgress(a, opts.Timeout, progressBar)
	defer stop()
	opts.Progress = update
	defer a.relayStderr()()
	report, ok := runWithTimeout(ctx, opts.Timeout, func(background func(func(context.Context))) observer.DiffReport {
		background(c.runTiers)
		return c.observer.Diff(ctx, opts)
	})
	if !ok {
		report = observer.DiffReport{Verdict: observer.VerdictUnavailable, Message: a.noAnswer(config.Settings{}, opts.Timeout).Error()}
	}
	return report, nil
}
