package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/pflag"

	"github.com/rvobserver/rvobserver/internal/config"
	"github.com/rvobserver/rvobserver/internal/question"
	"github.com/rvobserver/rvobserver/observer"
)

const maxInputBytes = 256 << 20

// questionFlags are the flags of check that are never settings.
type questionFlags struct {
	fields                []fieldFlag
	file                  *config.Flag
	waitAll, hash, canary bool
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
	q.file = own.text("file", "f", "check what this `file` of kubectl or etcdctl output holds; - is standard input")
	add("expect", "", "expect", "`event` at that version: write, delete, any, reached for a position alone, or with latest present (default write)", "write", "delete", "any", "reached", "present")
	add("etcd-key", "", "key", "the etcd `key` that was written")
	add("name", "", "name", "`name` of the object that was written; needs --resource")
	add("namespace", "n", "namespace", "its `namespace` (default with --name: the context's)")
	add("uid", "", "uid", "its `uid`")
	add("tier", "", "tier", "ask only this `tier`: etcd or apiserver (default: all that are configured)", "etcd", "apiserver")
	add("stopping", "", "stopping", "with latest: is it safe to stop this `member`? A name, id, URL or host:port; repeatable")
	own.toggle(&q.waitAll, "wait-all", "", "hear every member out, even once the verdict is settled")
	own.toggle(&q.hash, "hash", "", "with latest: also compare the etcd members' whole stores, and each replica's cache with etcd")
	own.toggle(&q.canary, "canary", "", "make a write, gate it and remove it")
	return q
}

// validate checks the flags, so that a mistake is reported before standard input is waited for.
func (q *questionFlags) validate(args []string) error {
	var errs []error
	failf := func(format string, args ...any) { errs = append(errs, fmt.Errorf(format, args...)) }
	fromFile := len(q.file.Texts) > 0
	switch {
	case len(args) == 0 && !fromFile && !q.canary:
		failf("resourceVersion: is required (is a shell variable unset?): give a whole number from 2 up, latest, -f FILE or --canary")
	case len(args) > 0 && fromFile, q.canary && (len(args) > 0 || fromFile):
		failf("give one of a version, -f FILE and --canary")
	case len(args) > 0 && (args[0] == "-" || slices.Contains([]string{".json", ".yaml", ".yml", ".txt"}, filepath.Ext(args[0]))):
		failf("resourceVersion: looks like a file: give it with -f, as in -f out.json or -f -")
	}
	for _, f := range append([]fieldFlag{{name: "file", Flag: q.file}}, q.fields...) {
		switch err := f.Check(); {
		case err != nil:
			failf("--%s: %w", f.name, err)
		case len(f.Texts) > 1 && f.name != "stopping":
			failf("--%s: is given more than once", f.name)
		case len(f.Texts) > 0 && q.canary && f.name != "tier" && f.name != "file":
			failf("--%s: has no effect with --canary, which checks a write of its own", f.name)
		}
	}
	if q.canary && q.hash {
		failf("--hash: has no effect with --canary: ask it with latest")
	}
	return errors.Join(errs...)
}

// checkRequest is a parsed question, with the raw fields and input to send to a service.
type checkRequest struct {
	question.Request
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
	if len(flags.file.Texts) == 0 {
		q.Request, err = question.FromFields(q.fields)
	} else if q.input, err = a.readInput(ctx, flags.file.Texts[0]); err == nil {
		q.Request, err = question.FromInput(q.input, q.fields)
	}
	if err != nil {
		return q, err
	}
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

func (q *questionFlags) toFields(args []string, s config.Settings) (url.Values, error) {
	fields := url.Values{}
	for _, f := range q.fields {
		if len(f.Texts) > 0 {
			fields[f.field] = f.Texts
		}
	}
	if q.canary {
		args = []string{"latest"}
	}
	if len(args) > 0 {
		fields["resourceVersion"] = args
	}
	if q.waitAll {
		fields.Set("waitAll", "true")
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
	case !q.canary && (s.FromFlag("canary-prefix") || s.FromFlag("canary-namespace")):
		return nil, errors.New("--canary-prefix and --canary-namespace have no effect without --canary")
	case !s.FromFlag("resource") || q.canary:
	case len(resources) == 1:
		fields["resource"] = resources
	case remote || fields.Has("name") || len(q.file.Texts) > 0:
		return nil, errors.New("--resource: is given more than once: with --name, -f or --server, want one")
	}
	return fields, nil
}

// readInput comes before the timeout starts, since the command that feeds the pipe may be slow.
func (a *app) readInput(ctx context.Context, path string) ([]byte, error) {
	if path == "-" {
		a.stdinUnavailable = "it holds the input of -f -"
	}
	type result struct {
		data []byte
		err  error
	}
	r, ok := await(ctx, 0, func() result {
		input := a.Stdin
		if path != "-" {
			f, err := os.Open(path)
			if err != nil {
				return result{err: err}
			}
			defer f.Close()
			input = f
		} else if f, ok := input.(*os.File); ok && a.terminalWidth(f) > 0 {
			a.printError("reading the input from the terminal; end it with Ctrl-D")
		}
		data, err := io.ReadAll(io.LimitReader(input, maxInputBytes+1))
		return result{data, err}
	})
	switch {
	case !ok:
		return nil, ctx.Err()
	case r.err != nil:
		return nil, fmt.Errorf("--file: %w", r.err)
	case len(r.data) > maxInputBytes:
		return nil, fmt.Errorf("--file: is larger than %d MiB: check it in parts, or ask for latest", maxInputBytes>>20)
	}
	return r.data, nil
}
