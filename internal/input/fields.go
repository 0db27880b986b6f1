package input

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

// Field is one part of a question.
type Field struct {
	// Name is the field's name in a query or a JSON body.
	Name string
	// Flag, Shorthand and Usage make it a flag of check. A field without one is the argument, or a setting.
	Flag, Shorthand, Usage string
	Choices                []string
	Switch, Repeatable     bool

	// want describes a valid value.
	want     string
	verbatim bool // spaces at its ends count
	codec
}

// codec moves a field between its text and a Request. write gives nothing for a field that is not set.
type codec struct {
	read  func(r *Request, text string) (ok bool)
	write func(r *Request) []string
}

// Fields lists every field of a question. The query, the flags, the client, the log and the sharing of answers follow it.
var Fields = []Field{{
	Name: "resourceVersion", want: "a whole number from 2 to 9223372036854775807, or latest",
	codec: codec{
		read: func(r *Request, text string) (ok bool) {
			r.Version, r.Latest, ok = parseVersion(text)
			return ok
		},
		write: func(r *Request) []string {
			return append(textIf(r.Version != 0, r.Version.String()), textIf(r.Latest, "latest")...)
		},
	},
}, {
	Name: "expect", want: "write, delete, any, reached or present",
	Flag: "expect", Choices: []string{"write", "delete", "any", "reached", "present"},
	Usage: "`event` at that version: write (the default), delete, any, or reached for a position alone. " +
		"With latest and a key or name: present (the default; absent is a mismatch), delete or any",
	codec: stringAt(func(r *Request) *observer.Expect { return &r.Expect }),
}, {
	Name: "key", want: "an etcd key, such as /app/config", verbatim: true,
	Flag: "etcd-key", Usage: "the etcd `key` that was written",
	codec: stringAt(func(r *Request) *string { return &r.Key }),
}, {
	Name: "resource", want: "a resource as kubectl spells it, such as configmaps or deployments.apps",
	codec: stringAt(func(r *Request) *string { return &r.Resource }),
}, {
	Name: "name", want: "the object's metadata.name",
	Flag: "name", Usage: "`name` of the object that was written; needs --resource",
	codec: stringAt(func(r *Request) *string { return &r.Name }),
}, {
	Name: "namespace", want: "a namespace, such as default",
	Flag: "namespace", Shorthand: "n",
	Usage: "`namespace` of the object, or of a manifest's objects that have none (default: the context's)",
	codec: stringAt(func(r *Request) *string { return &r.Namespace }),
}, {
	Name: "uid", want: "the object's metadata.uid",
	Flag: "uid", Usage: "`uid` of the object that was written",
	codec: stringAt(func(r *Request) *string { return &r.UID }),
}, {
	Name: "quorum", want: "all, majority, a number from 1 up, or one per tier as in etcd=majority,apiserver=all",
	codec: codec{
		read: func(r *Request, text string) bool {
			quorum, err := observer.ParseQuorums(text)
			r.Quorum = quorum
			return err == nil
		},
		write: func(r *Request) []string { return textIf(r.Quorum != observer.Quorums{}, r.Quorum.String()) },
	},
}, {
	Name: "timeout", want: "a duration above zero, such as 5s or 500ms, or a number of seconds",
	codec: codec{
		read: func(r *Request, text string) (ok bool) {
			r.Timeout, ok = ParseTimeout(text)
			return ok
		},
		write: func(r *Request) []string { return textIf(r.Timeout != 0, r.Timeout.String()) },
	},
}, {
	Name: "tier", want: "etcd or apiserver",
	Flag: "tier", Choices: []string{"etcd", "apiserver"},
	Usage: "ask only this `tier`: etcd or apiserver (default: all that are configured)",
	codec: stringAt(func(r *Request) *observer.TierName { return &r.Tier }),
}, {
	Name: "stopping", want: "a host's name or address, or a server's name, hex id, URL or host:port", Repeatable: true,
	Flag: "stopping", Usage: "with latest: is it safe to stop this `host`? Its name or address, or a server's name, id or URL; repeatable",
	codec: codec{
		read: func(r *Request, text string) bool {
			r.Stopping = append(r.Stopping, text)
			return true
		},
		write: func(r *Request) []string { return r.Stopping },
	},
}, {
	Name: "waitAll", want: "true or false", Switch: true,
	Flag: "wait-all", Usage: "hear every server out, even once the verdict is settled",
	codec: codec{
		read: func(r *Request, text string) bool {
			on, err := strconv.ParseBool(text)
			r.WaitAll = on
			return err == nil
		},
		write: func(r *Request) []string { return textIf(r.WaitAll, "true") },
	},
}, {
	Name: "hash", want: "true or false", Switch: true,
	Flag: "hash",
	Usage: "with latest and no name, or --stopping: the servers must also hold the same data. " +
		"On unless --hash=false, which asks for their positions alone",
	codec: onUnlessSkipped(func(r *Request) (on, skip *bool) { return &r.Hash, &r.SkipHash }),
}, {
	Name: "served", want: "true or false", Switch: true,
	Flag: "served",
	Usage: "wait until every replica serves each CRD or APIService asked about, and has loaded each admission policy; " +
		"after a delete, until none does. On unless --served=false",
	codec: onUnlessSkipped(func(r *Request) (on, skip *bool) { return &r.Served, &r.SkipServed }),
}, {
	Name: "cluster", want: "the name of a configured cluster, such as default",
	codec: stringAt(func(r *Request) *string { return &r.Cluster }),
}}

// FieldNamed returns the field with that Name, or nil.
func FieldNamed(name string) *Field {
	if i := slices.IndexFunc(Fields, func(f Field) bool { return f.Name == name }); i >= 0 {
		return &Fields[i]
	}
	return nil
}

func stringAt[T ~string](at func(*Request) *T) codec {
	return codec{
		read: func(r *Request, text string) bool {
			*at(r) = T(text)
			return true
		},
		write: func(r *Request) []string { return textIf(*at(r) != "", string(*at(r))) },
	}
}

// onUnlessSkipped is for a switch that is on by default, and asks for more if it is given.
func onUnlessSkipped(at func(*Request) (on, skip *bool)) codec {
	return codec{
		read: func(r *Request, text string) bool {
			given, err := strconv.ParseBool(text)
			on, skip := at(r)
			*on, *skip = given, !given
			return err == nil
		},
		write: func(r *Request) []string {
			on, skip := at(r)
			return append(textIf(*on, "true"), textIf(*skip, "false")...)
		},
	}
}

func textIf(set bool, text string) []string {
	if !set {
		return nil
	}
	return []string{text}
}

func parseVersion(text string) (version versioner.Version, latest, ok bool) {
	if IsLatest(text) {
		return 0, true, true
	}
	version, err := versioner.Parse(text)
	return version, false, err == nil
}

// IsLatest reports whether a version, as a shell left it, is the word latest.
func IsLatest(text string) bool { return strings.EqualFold(versioner.Trim(text), "latest") }

// ParseTimeout reads a duration above zero: "5s", "500ms", or a bare number of seconds.
func ParseTimeout(text string) (timeout time.Duration, ok bool) {
	text = strings.TrimSpace(text)
	if strings.Trim(text, "0123456789.") == "" {
		text += "s"
	}
	// The upper bound leaves callers room to add a margin.
	timeout, err := time.ParseDuration(text)
	return timeout, err == nil && timeout > 0 && timeout <= math.MaxInt64/2
}
