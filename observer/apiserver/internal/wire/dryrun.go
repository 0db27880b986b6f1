package wire

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"regexp"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/rvobserver/rvobserver/versioner"
)

// RefusalKind says who refused a dry run.
type RefusalKind int

// The kinds of refusal.
const (
	// Transient is a fault of the replica or of a webhook, and says nothing about the sample.
	Transient RefusalKind = iota
	// Outdated is for an object that was made, changed or deleted since it was read.
	Outdated
	ByPolicy
	BySchema
	// ByOther is as by a quota, or in a namespace that is missing or going away.
	ByOther
)

// Refusal is a replica's no to a dry run.
type Refusal struct {
	Kind RefusalKind
	// Message is the server's, and may quote the sample.
	Message string
}

// A policy or webhook may answer with any code, so only the start of the message tells who spoke.
const (
	forbiddenStart = `^\S+(?: "(?:[^"\\]|\\.)*")? is forbidden: `
	webhookDenial  = `^admission webhook "[^"]*" denied the request`
	// A mutating policy's message has no such start.
	policyDenial = `(?:^|` + forbiddenStart + `)(?:\w+AdmissionPolicy|policy) ['"][^'"]*['"](?: with binding ['"][^'"]*['"])? denied request`
)

var (
	byPolicy      = regexp.MustCompile(webhookDenial + `|` + policyDenial + `|` + forbiddenStart + `violates PodSecurity `)
	policyUnready = regexp.MustCompile(forbiddenStart + `not yet ready to handle request|` + policyDenial + `: failed to configure `)
	forOurRights  = regexp.MustCompile(forbiddenStart + `(?:User "|user ".* is attempting to grant RBAC permissions)`)
	byPlugin      = regexp.MustCompile(forbiddenStart)
)

// DryRun creates the sample or, given the version that is stored, updates it, and stores nothing.
// It returns nil if the replica accepts that. A refusal for our own rights is an error.
func (c *Conn) DryRun(ctx context.Context, s Scope, name string, stored versioner.Version, sample []byte) (*Refusal, error) {
	r := request{method: http.MethodPost, path: s.path(), need: s.need("create"), quotes: true}
	r.query = url.Values{"dryRun": {"All"}, "fieldValidation": {"Strict"}}
	if stored != 0 {
		r.method, r.path, r.need = http.MethodPut, r.path+"/"+name, s.need("update")
	}
	var err error
	if r.body, err = asOf(sample, stored); err != nil {
		return nil, err
	}
	resp, err := c.try(ctx, r)
	if refused(err) && refusalOf(StatusOf(err)) == nil {
		resp, err = c.open(ctx, r) // It tells our lack of rights from a replica that is starting.
	}
	if err == nil {
		_, _ = io.Copy(io.Discard, resp.Body)
		return nil, resp.Body.Close()
	}
	if refusal := refusalOf(StatusOf(err)); refusal != nil {
		return refusal, nil
	}
	return nil, err
}

// refusalOf is nil for what is not about the sample.
func refusalOf(e StatusError) *Refusal {
	kind := ByOther
	switch {
	case policyUnready.MatchString(e.message):
		kind = Transient
	case byPolicy.MatchString(e.message):
		kind = ByPolicy
	case e.message == "", e.Code == http.StatusUnauthorized, e.Code == http.StatusNotFound && !e.Named:
		return nil
	case e.Code == http.StatusForbidden && (forOurRights.MatchString(e.message) || !byPlugin.MatchString(e.message)):
		return nil
	case e.Code == http.StatusConflict:
		kind = Outdated
	case e.Code == http.StatusBadRequest, e.Code == http.StatusUnprocessableEntity:
		kind = BySchema
	case e.Code >= http.StatusTooManyRequests:
		kind = Transient
	}
	return &Refusal{kind, e.message}
}

// asOf replaces what ties a sample that was printed by a server to another state of its object.
func asOf(sample []byte, stored versioner.Version) ([]byte, error) {
	var o unstructured.Unstructured
	if err := json.Unmarshal(sample, &o.Object); err != nil {
		return nil, err
	}
	o.SetUID("")
	if o.SetResourceVersion(""); stored != 0 {
		o.SetResourceVersion(stored.String())
	}
	return json.Marshal(o.Object)
}
