package cli

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rvobserver/rvobserver/cmd/internal/config"
	"github.com/rvobserver/rvobserver/internal/input"
)

// checkFlags are the flags of check that are never settings.
type checkFlags struct {
	defined config.Flags
	// fields holds the flags of input.Fields, by the fields' names.
	fields                 url.Values
	files, admits, rejects []string
	because                string
	recursive, canary      bool
}

func addCheckFlags(set *pflag.FlagSet) *checkFlags {
	q := &checkFlags{fields: url.Values{}}
	define := func(group string, options ...config.Option) {
		q.defined = append(q.defined, config.Define(set, group, options...)...)
	}
	define("Question",
		config.Option{Name: "file", Shorthand: "f", Parser: config.Each(&q.files),
			Usage: "`file` with the JSON or YAML that kubectl or etcdctl printed, or - for standard input. " +
				"With latest: manifests, a folder or a Helm release; repeatable"},
		config.Option{Name: "recursive", Shorthand: "R", Parser: config.Switch(&q.recursive),
			Usage: "read the folders within a folder too"})
	for _, f := range input.Fields {
		switch {
		case f.Name == "served":
			define("In effect", q.optionFor(f))
		case f.Flag != "":
			define("Question", q.optionFor(f))
		}
	}
	define("Question",
		config.Option{Name: "canary", Parser: config.Switch(&q.canary), Usage: "make a test write, wait for it and remove it"})
	define("In effect",
		config.Option{Name: "admits", Parser: config.Each(&q.admits),
			Usage: "every replica must accept a dry run of each object in this `file`; repeatable"},
		config.Option{Name: "rejects", Parser: config.Each(&q.rejects),
			Usage: "a policy or webhook must deny a dry run of each object in this `file`, on every replica; repeatable"},
		config.Option{Name: "because", Once: true, Parser: config.Verbatim(&q.because),
			Usage: "with --rejects: only a refusal that holds this `text` counts, a schema's included"})
	return q
}

// optionFor passes the flag's text on as the field, so that it is read as a query's is.
func (q *checkFlags) optionFor(f input.Field) config.Option {
	parser := config.Parser{Shape: config.VerbatimShape, Choices: f.Choices, Read: func(text string) error {
		if !f.Repeatable {
			q.fields.Del(f.Name)
		}
		q.fields.Add(f.Name, text)
		return nil
	}}
	if f.Switch {
		parser.Shape = config.SwitchShape
	}
	once := !f.Repeatable && !f.Switch
	return config.Option{Name: f.Flag, Shorthand: f.Shorthand, Usage: f.Usage, Parser: parser, Once: once}
}

var errSamplesAlone = errors.New("--admits and --rejects stand alone, or go with the objects of latest: " +
	"check latest -f policy.yaml --rejects bad.yaml")

func (q *checkFlags) hasSamples() bool { return len(q.admits)+len(q.rejects) > 0 }

// parse reads the flags, so that a mistake is reported before standard input is waited for.
func (q *checkFlags) parse(args []string) error {
	if err := q.defined.Parse(); err != nil {
		return err
	}
	fromFile, latest := len(q.files) > 0, len(args) > 0 && input.IsLatest(args[0])
	manifests := latest && (fromFile || len(args) > 1)
	switch {
	case len(args) == 0 && !fromFile && !q.canary && !q.hasSamples():
		return errors.New("resourceVersion: is required (is a shell variable unset?): " +
			"give a whole number from 2 up, latest, -f FILE or --canary")
	case len(args) > 0 && fromFile && !latest, q.canary && (len(args) > 0 || fromFile || q.hasSamples()):
		return errors.New("give one of a version, -f FILE and --canary")
	case len(args) > 0 && looksLikeFile(args[0]):
		return errors.New("resourceVersion: looks like a file: give it with -f, as in -f out.json or -f -")
	case len(q.files) > 1 && !latest:
		return errors.New("--file: is given more than once, which needs latest: check latest -f A -f B")
	case q.hasSamples() && !manifests && (fromFile || len(args) > 0):
		return errSamplesAlone
	case q.recursive && !manifests && !q.hasSamples():
		return errors.New("--recursive: has no effect without a folder of manifests: check latest -R -f FOLDER")
	case q.because != "" && len(q.rejects) == 0:
		return errors.New("--because: has no effect without --rejects")
	case q.canary:
		return q.allowOnly("--canary, which checks a write of its own", "tier", "waitAll")
	case q.hasSamples() && !manifests:
		return q.allowOnly("--admits or --rejects, whose samples name their own objects",
			"tier", "waitAll", "served", "namespace")
	}
	return nil
}

// allowOnly refuses the flags of all other fields.
func (q *checkFlags) allowOnly(with string, allowed ...string) error {
	var errs []error
	for _, f := range input.Fields {
		if q.fields.Has(f.Name) && !slices.Contains(allowed, f.Name) {
			errs = append(errs, fmt.Errorf("--%s: has no effect with %s", f.Flag, with))
		}
	}
	return errors.Join(errs...)
}

// conflict names a flag that does not go with the settings.
func (q *checkFlags) conflict(args []string, s config.Settings) error {
	remote, severalResources := s.Remote.URL != "", s.FromFlag("resource") && len(s.Top.Resources) > 1
	switch {
	case remote && q.canary:
		return errors.New("--canary is not offered by the service: leave out --server, and give --endpoints or --kubeconfig")
	case remote && q.hasSamples():
		return errors.New("--admits and --rejects are not offered by the service, which must not lend its rights: " +
			"leave out --server, and give a kubeconfig")
	case s.FromFlag("resource") && q.hasSamples():
		return errors.New("--resource: has no effect with --admits or --rejects, whose samples name their own objects")
	case !q.canary && (s.FromFlag("canary-prefix") || s.FromFlag("canary-namespace")):
		return errors.New("--canary-prefix and --canary-namespace have no effect without --canary")
	case severalResources && (remote || q.fields.Has("name") || len(q.files) > 0 || len(args) > 1):
		return errors.New("--resource: is given more than once: with --name, -f or --server, want one")
	}
	return nil
}

// checkArgs allows a version, or latest and objects.
func checkArgs(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) > 0 && input.IsKindAndName(args[0]) && !looksLikeFile(args[0]):
		return errors.New("KIND/NAME needs latest before it, as in check latest deploy/web")
	case len(args) < 2 || !input.IsLatest(args[0]):
	case slices.ContainsFunc(args[1:], looksLikeFile):
		return errors.New("an argument looks like a file or folder: give each with -f, as in check latest -f app.yaml")
	case (cmd.Flags().Changed("file") || cmd.Flags().Changed("expect")) && slices.ContainsFunc(args[1:], exists):
		// It would be looked for as an object, and found absent.
		return errors.New("an argument is a folder here: give it with -f or, for the object, " +
			"spell its kind otherwise, as in deployments.apps/web")
	case !slices.ContainsFunc(args[1:], func(arg string) bool { return !input.IsKindAndName(arg) }):
		return nil
	case !slices.Contains(args, "true") && !slices.Contains(args, "false"):
		return errors.New("check takes one version, and after latest only objects as KIND/NAME, such as deploy/web: " +
			"is a shell variable unset, or a list not joined by commas?")
	}
	return atMost(1)(cmd, args)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// looksLikeFile tells app/web.yaml from cm/web.yaml by whether it is there.
func looksLikeFile(arg string) bool {
	if !input.IsKindAndName(arg) {
		return arg == "-" || slices.Contains([]string{".json", ".yaml", ".yml", ".txt"}, filepath.Ext(arg))
	}
	info, err := os.Stat(arg)
	return err == nil && !info.IsDir() && filepath.Ext(arg) != ""
}
