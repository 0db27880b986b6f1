// Package cause says why a member did not count, as a value that is put into words for each audience.
//
// In a template, {field=value} is advice about a field of the question. It becomes a flag for the
// command and a parameter for the API. A caller's own text goes in as a Private.
package cause

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Audience is who reads the words.
type Audience string

// The audiences.
const (
	API     Audience = ""        // the caller, over HTTP or from Go
	Command Audience = "command" // the caller, at a terminal
	Page    Audience = "page"    // the caller, on the status page
	Public  Audience = "public"  // whoever reads the log or the status
)

// AudienceHeader names the audience in a request to the service.
const AudienceHeader = "Rvobserver-Audience"

// AudienceKey is the context key for the Audience that a client asks for.
type AudienceKey struct{}

// Text is anything that has words for each audience.
type Text interface{ Words(Audience) string }

// Private is text that a caller gave, or that may quote one. Only the caller gets to read it.
type Private string

// Words is part of Text.
func (p Private) Words(to Audience) string {
	if to == Public {
		return "(withheld)"
	}
	return string(p)
}

// Of returns the words of an error. Those of an untyped one could quote anything, so they are private.
func Of(err error) Text {
	if text, ok := err.(Text); ok {
		return text
	}
	return Private(err.Error())
}

// Cause is a reason and its particulars. It is never changed, and nil is no cause.
type Cause struct {
	Reason   Reason
	template string
	args     []any
}

// New returns a cause without a reason, to join or introduce others. The arguments are those of fmt.Sprintf.
func New(template string, args ...any) *Cause { return &Cause{template: template, args: args} }

// Within returns a cause with the same reason, whose template takes c after the other arguments.
func (c *Cause) Within(template string, args ...any) *Cause {
	return &Cause{Reason: c.Reason, template: template, args: append(args, c)}
}

// ReasonOr returns the reason, or else the given word.
func (c *Cause) ReasonOr(state string) string {
	if c == nil || c.Reason == "" {
		return state
	}
	return string(c.Reason)
}

func (c *Cause) Error() string { return c.Words(API) }

// Equal reports whether both say the same.
func (c *Cause) Equal(other *Cause) bool { return c == other || c.Error() == other.Error() }

// Unwrap returns the errors among the particulars.
func (c *Cause) Unwrap() (errs []error) {
	for _, arg := range c.args {
		if err, ok := arg.(error); ok {
			errs = append(errs, err)
		}
	}
	return errs
}

var advice = regexp.MustCompile(`\{[a-z]+=[a-z]*\}`)

// Words is part of Text.
func (c *Cause) Words(to Audience) string {
	if c == nil {
		return ""
	}
	template := c.template
	if strings.Contains(template, "{") {
		template = advice.ReplaceAllStringFunc(template, to.advise)
	}
	args := slices.Clone(c.args)
	for i, arg := range args {
		switch arg := arg.(type) {
		case Text:
			args[i] = arg.Words(to)
		case error:
			args[i] = Of(arg).Words(to)
		}
	}
	return fmt.Sprintf(template, args...)
}

func (to Audience) advise(placeholder string) string {
	parameter := strings.Trim(placeholder, "{}")
	field, value, _ := strings.Cut(parameter, "=")
	if field == "key" {
		field = "etcd-key" // --key is the TLS key, as for etcdctl
	}
	flag := strings.TrimSuffix(strings.TrimSpace("--"+field+" "+value), " true")
	flag = strings.Replace(flag, " false", "=false", 1) // A switch takes its value only so.
	switch to {
	case Command:
		return flag
	case Page:
		return parameter
	}
	// A program may show the API's words to somebody at a terminal, so they have both forms.
	return flag + " (" + parameter + ")"
}

// Texts returns the words of each.
func Texts(causes []*Cause) (texts []string) {
	for _, c := range causes {
		texts = append(texts, c.Error())
	}
	return texts
}

// For returns a cause with the same reason, that keeps only the words for one audience.
func (c *Cause) For(to Audience) *Cause {
	if c == nil {
		return nil
	}
	return &Cause{Reason: c.Reason, template: "%s", args: []any{c.Words(to)}}
}

// Gist keeps the first two clauses of each kind, and counts the rest, which differ only in their particulars.
func Gist(clauses []*Cause) (gist []*Cause) {
	byText, ofKind, more := map[string]*Cause{}, map[string]int{}, 0
	for _, c := range clauses {
		byText[c.Error()] = c
	}
	for _, text := range slices.Sorted(maps.Keys(byText)) {
		c := byText[text]
		if ofKind[c.template]++; ofKind[c.template] <= 2 {
			gist = append(gist, c)
		} else {
			more++
		}
	}
	if more > 0 {
		gist = append(gist, New("%d more such limits apply", more))
	}
	return gist
}

// FirstFew names the start of a list, and counts the rest.
func FirstFew[T any](list []T) string {
	const few = 3
	var names []string
	for _, item := range list[:min(len(list), few)] {
		names = append(names, fmt.Sprint(item))
	}
	if len(list) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(list)-few)
	}
	return strings.Join(names, ", ")
}

func of0(reason Reason, template string) *Cause { return &Cause{Reason: reason, template: template} }

func of1[A any](reason Reason, template string) func(A) *Cause {
	return func(a A) *Cause { return &Cause{reason, template, []any{a}} }
}

func of2[A, B any](reason Reason, template string) func(A, B) *Cause {
	return func(a A, b B) *Cause { return &Cause{reason, template, []any{a, b}} }
}
