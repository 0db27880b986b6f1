package cli

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/rvobserver/rvobserver/cmd/internal/config"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/internal/input"
	"github.com/rvobserver/rvobserver/observer"
)

// checkRequest is a parsed question, with the raw fields and input to send to a service.
type checkRequest struct {
	input.Request
	canary bool
	fields url.Values
	input  []byte
}

func (q checkRequest) aboutObjects() bool {
	isObject := func(item observer.Item) bool { return item[0].Resource != "" }
	return q.Resource != "" || slices.ContainsFunc(q.Items, isObject)
}

func (a *app) readQuestion(ctx context.Context, flags *checkFlags, args []string, s config.Settings) (q checkRequest, _ error) {
	if err := flags.conflict(args, s); err != nil {
		return q, err
	}
	q.canary, q.fields = flags.canary, flags.toFields(args, s)
	in := &inputs{app: a, recursive: flags.recursive}
	if err := q.readClaims(ctx, in, flags, args); err != nil {
		return q, err
	}
	if err := q.readSamples(ctx, in, flags); err != nil {
		return q, err
	}
	if q.Hash && s.Remote.URL != "" {
		return q, tier.Invalidf("hash", "%s", cause.HashNotOffered)
	}
	q.LeftOut = append(q.LeftOut, in.leftOut()...)
	// An input may bring its own timeout and quorum, which override every setting but a flag.
	if q.Timeout == 0 {
		q.Timeout, q.OpenEnded = s.Timeout, s.IsDefault("timeout")
		q.fields.Set("timeout", s.Timeout.String())
	}
	if q.Quorum == (observer.Quorums{}) && s.Quorum != q.Quorum {
		q.Quorum = s.Quorum
		q.fields.Set("quorum", s.Quorum.String())
	}
	return q, nil
}

func (q *checkRequest) readClaims(ctx context.Context, in *inputs, flags *checkFlags, args []string) error {
	files, err := in.read(ctx, "file", flags.files, len(args) > 0)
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

func (q *checkRequest) readSamples(ctx context.Context, in *inputs, flags *checkFlags) error {
	if flags.hasSamples() && len(flags.files) > 0 && len(q.Items) == 0 {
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
	if err := add("admits", flags.admits, tier.ExpectAdmitted, ""); err != nil {
		return err
	}
	return add("rejects", flags.rejects, tier.ExpectRejected, flags.because)
}

// toFields adds the argument, and the settings that were given as flags, to the fields of the other flags.
func (q *checkFlags) toFields(args []string, s config.Settings) url.Values {
	fields := maps.Clone(q.fields)
	if q.canary || q.hasSamples() {
		fields.Set("resourceVersion", "latest")
	} else if len(args) > 0 {
		fields.Set("resourceVersion", args[0])
	}
	if s.FromFlag("timeout") {
		fields.Set("timeout", s.Timeout.String())
	}
	if s.FromFlag("quorum") {
		fields.Set("quorum", s.Quorum.String())
	}
	if s.FromFlag("resource") && len(s.Top.Resources) == 1 && !q.canary {
		fields["resource"] = s.Top.Resources
	}
	return fields
}
