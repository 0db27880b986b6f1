package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rvobserver/rvobserver/cmd/internal/config"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/internal/input"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

// questionFlags are the flags of check that are never settings.
type questionFlags struct {
	fields                           []fieldFlag
	file, admits, rejects, because   *config.Flag
	waitAll, hash, canary, recursive bool
	served                           *pflag.Flag
}

// fieldFlag is a flag and the field of a question that it fills.
type fieldFlag struct {
	name, field string
	*config.Flag
}

func addQuestionFlags(set *pflag.FlagSet) *questionFlags {
	own, q := flagGroup{set, "Question"}, new(questionFlags)
	add := func(name, shorthand, field, usage string, choices ...string) {
		q.fields = append(q.fields, fieldFlag{name, field, own.text(name, shorthand, usage, choices...)})
	}
	q.file = own.text("file", "f", "check what this `file` of kubectl or etcdctl output holds; - is standard input. With latest: a manifest, a folder, kubectl -o name or a Helm release; repeatable")
	own.toggle(&q.recursive, "recursive", "R", "read the folders within a folder too")
	add("expect", "", "expect", "`event` at that version: write (the default), delete, any, or reached for a position alone. With latest and a key or name: present (the default; absent is a mismatch), delete or any", "write", "delete", "any", "reached", "present")
	add("etcd-key", "", "key", "the etcd `key` that was written")
	add("name", "", "name", "`name` of the object that was written; needs --resource")
	add("namespace", "n", "namespace", "its `namespace`, or that of a manifest's objects that have none (default: the context's)")
	add("uid", "", "uid", "its `uid`")
	add("tier", "", "tier", "ask only this `tier`: etcd or apiserver (default: all that are configured)", "etcd", "apiserver")
	add("stopping", "", "stopping", "with latest: is it safe to stop this `member`? A name, id, URL or host:port; repeatable")
	own.toggle(&q.waitAll, "wait-all", "", "hear every member out, even once the verdict is settled")
	own.toggle(&q.hash, "hash", "", "with latest: also compare the etcd members' whole stores, and each replica's cache with etcd")
	own.toggle(&q.canary, "canary", "", "make a write, gate it and remove it")
	effect := flagGroup{set, "In effect"}
	effect.toggle(new(bool), "served", "", "wait until every replica serves each CRD or APIService asked about, and has loaded each admission policy; after a delete, until none does. On unless --served=false")
	q.served = set.Lookup("served")
	q.admits = effect.text("admits", "", "every replica must accept a dry run of each object in this `file`; repeatable")
	q.rejects = effect.text("rejects", "", "a policy or webhook must deny a dry run of each object in this `file`, on every replica; repeatable")
	q.because = effect.text("because", "", "with --rejects: only a refusal that holds this `text` counts, a schema's included")
	return q
}

var errSamplesAlone = errors.New("--admits and --rejects stand alone, or go with the objects of latest: check latest -f policy.yaml --rejects bad.yaml")

func (q *questionFlags) hasSamples() bool { return len(q.admits.Texts)+len(q.rejects.Texts) > 0 }

func isLatest(arg string) bool { return strings.EqualFold(versioner.Trim(arg), "latest") }

// checkArgs allows a version, or latest and objects.
func checkArgs(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) > 0 && input.IsKindAndName(args[0]) && !looksLikeFile(args[0]):
		return errors.New("KIND/NAME needs latest before it, as in check latest deploy/web")
	case len(args) < 2 || !isLatest(args[0]):
	case slices.ContainsFunc(args[1:], looksLikeFile):
		return errors.New("an argument looks like a file or folder: give each with -f, as in check latest -f app.yaml")
	case (cmd.Flags().Changed("file") || cmd.Flags().Changed("expect")) && slices.ContainsFunc(args[1:], exists):
		// It would be looked for as an object, and found absent.
		return errors.New("an argument is a folder here: give it with -f or, for the object, spell its kind otherwise, as in deployments.apps/web")
	case !slices.ContainsFunc(args[1:], func(arg string) bool { return !input.IsKindAndName(arg) }):
		return nil
	case !slices.Contains(args, "true") && !slices.Contains(args, "false"):
		return errors.New("check takes one version, and after latest only objects as KIND/NAME, such as deploy/web: is a shell variable unset, or a list not joined by commas?")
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

// validate checks the flags, so that a mistake is reported before standard input is waited for.
func (q *questionFlags) validate(args []string) error {
	var errs []error
	failf := func(format string, args ...any) { errs = append(errs, fmt.Errorf(format, args...)) }
	fromFile, latest := len(q.file.Texts) > 0, len(args) > 0 && isLatest(args[0])
	manifests := latest && (fromFile || len(args) > 1)
	switch {
	case len(args) == 0 && !fromFile && !q.canary && !q.hasSamples():
		failf("resourceVersion: is required (is a shell variable unset?): give a whole number from 2 up, latest, -f FILE or --canary")
	case len(args) > 0 && fromFile && !latest, q.canary && (len(args) > 0 || fromFile || q.hasSamples()):
		failf("give one of a version, -f FILE and --canary")
	case len(args) > 0 && looksLikeFile(args[0]):
		failf("resourceVersion: looks like a file: give it with -f, as in -f out.json or -f -")
	case len(q.file.Texts) > 1 && !latest:
		failf("--file: is given more than once, which needs latest: check latest -f A -f B")
	case q.hasSamples() && !manifests && (fromFile || len(args) > 0):
		errs = append(errs, errSamplesAlone)
	case q.recursive && !manifests && !q.hasSamples():
		failf("--recursive: has no effect without a folder of manifests: check latest -R -f FOLDER")
	}
	for _, f := range append([]fieldFlag{{name: "file", Flag: q.file}, {name: "admits", Flag: q.admits}, {name: "rejects", Flag: q.rejects}, {name: "because", Flag: q.because}}, q.fields...) {
		switch err := f.Check(); {
		case err != nil:
			failf("--%s: %w", f.name, err)
		case len(f.Texts) > 1 && !slices.Contains([]string{"stopping", "file", "admits", "rejects"}, f.name):
			failf("--%s: is given more than once", f.name)
		case len(f.Texts) > 0 && q.canary && f.name != "tier" && f.name != "file":
			failf("--%s: has no effect with --canary, which checks a write of its own", f.name)
		case len(f.Texts) > 0 && q.hasSamples() && !manifests && f.field != "" && f.name != "tier" && f.name != "namespace":
			failf("--%s: has no effect with --admits or --rejects, whose samples name their own objects", f.name)
		}
	}
	switch {
	case q.canary && (q.hash || q.served.Changed):
		failf("--hash and --served have no effect with --canary: ask them with latest")
	case len(q.because.Texts) > 0 && len(q.rejects.Texts) == 0:
		failf("--because: has no effect without --rejects")
	}
	return errors.Join(errs...)
}

// checkRequest is a parsed question, with the raw fields and input to send to a service.
type checkRequest struct {
	input.Request
	canary bool
	fields url.Values
	input  []byte
}

func (q checkRequest) aboutObjects() bool {
	return q.Resource != "" || slices.ContainsFunc(q.Items, func(item observer.Item) bool { return item[0].Resource != "" })
}

func (a *app) readQuestion(ctx context.Context, flags *questionFlags, args []string, s config.Settings) (q checkRequest, err error) {
	q.canary = flags.canary
	if q.fields, err = flags.toFields(args, s); err != nil {
		return q, err
	}
	in := &inputs{app: a, recursive: flags.recursive}
	if err := q.readClaims(ctx, in, flags, args); err != nil {
		return q, err
	}
	if err := q.readSamples(ctx, in, flags); err != nil {
		return q, err
	}
	q.LeftOut = append(q.LeftOut, in.leftOut()...)
	// An input may bring its own timeout and quorum, which override every setting but a flag.
	if q.Timeout == 0 {
		q.Timeout = s.Timeout
		q.fields.Set("timeout", s.Timeout.String())
	}
	if q.Quorum == (observer.Quorums{}) && s.Quorum != q.Quorum {
		q.Quorum = s.Quorum
		q.fields.Set("quorum", s.Quorum.String())
	}
	q.Hash = flags.hash
	return q, nil
}

func (q *checkRequest) readClaims(ctx context.Context, in *inputs, flags *questionFlags, args []string) error {
	files, err := in.read(ctx, "file", flags.file.Texts, len(args) > 0)
	switch {
	case err != nil:
		return err
	case len(args) > 1:
		named := input.File{Name: "the arguments", Typed: true, Data: []byte(strings.Join(args[1:], "\n"))}
		q.Request, err = input.FromManifests(append(files, named), q.fields)
	case len(files) > 1:
		q.Request, err = input.FromManifests(files, q.fields)
	case len(files) == 1:
		q.input = files[0].Data
		q.Request, err = input.FromFile(files[0], q.fields)
	default:
		q.Request, err = input.FromFields(q.fields)
	}
	if q.Compact != nil {
		q.input = q.Compact
	}
	return err
}

func (q *checkRequest) readSamples(ctx context.Context, in *inputs, flags *questionFlags) error {
	if flags.hasSamples() && len(flags.file.Texts) > 0 && len(q.Items) == 0 {
		return errSamplesAlone
	}
	add := func(flag string, paths []string, expect observer.Expect, because string) error {
		files, err := in.read(ctx, flag, paths, true)
		if err != nil || len(files) == 0 {
			return err
		}
		items, err := input.Samples(files, expect, strings.TrimSpace(q.fields.Get("namespace")), because)
		q.Items, q.Claim = append(q.Items, items...), observer.Claim{}
		return err
	}
	if err := add("admits", flags.admits.Texts, tier.ExpectAdmitted, ""); err != nil {
		return err
	}
	return add("rejects", flags.rejects.Texts, tier.ExpectRejected, strings.Join(flags.because.Texts, ""))
}

func (q *questionFlags) toFields(args []string, s config.Settings) (url.Values, error) {
	fields := url.Values{}
	for _, f := range q.fields {
		if len(f.Texts) > 0 {
			fields[f.field] = f.Texts
		}
	}
	if q.canary || q.hasSamples() {
		args = []string{"latest"}
	}
	if len(args) > 0 {
		fields["resourceVersion"] = args[:1]
	}
	if q.waitAll {
		fields.Set("waitAll", "true")
	}
	if q.served.Changed {
		fields.Set("served", q.served.Value.String())
	}
	if s.FromFlag("timeout") {
		fields.Set("timeout", s.Timeout.String())
	}
	if s.FromFlag("quorum") {
		fields.Set("quorum", s.Quorum.String())
	}
	remote, resources := s.Remote.URL != "", s.Top.Resources
	switch {
	case remote && (q.hash || q.canary):
		return nil, errors.New("--hash and --canary are not offered by the service: leave out --server, and give the members")
	case remote && q.hasSamples():
		return nil, errors.New("--admits and --rejects are not offered by the service, which must not lend its rights: leave out --server, and give a kubeconfig")
	case s.FromFlag("resource") && q.hasSamples():
		return nil, errors.New("--resource: has no effect with --admits or --rejects, whose samples name their own objects")
	case !q.canary && (s.FromFlag("canary-prefix") || s.FromFlag("canary-namespace")):
		return nil, errors.New("--canary-prefix and --canary-namespace have no effect without --canary")
	case !s.FromFlag("resource") || q.canary:
	case len(resources) == 1:
		fields["resource"] = resources
	case remote || fields.Has("name") || len(q.file.Texts) > 0 || len(args) > 1:
		return nil, errors.New("--resource: is given more than once: with --name, -f or --server, want one")
	}
	return fields, nil
}
