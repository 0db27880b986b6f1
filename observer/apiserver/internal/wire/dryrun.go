package wire

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"regexp"

	"github.com/rvobserver/rvobserver/versioner"
)

// RefusalKind says who refused a dry run.
type RefusalKind int

// The kinds of refusal.
const (
	// Passing is a fault of the replica or of a webhook, and says nothing about the sample.
	Passing RefusalKind = iota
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
	// A mutating policy's message has no such start.
	policyDenial = `(?:^|` + forbiddenStart + `)(?:\w+AdmissionPolicy|policy) ['"][^'"]*['"](?: with binding ['"][^'"]*['"])? denied request`
)

var (
	byPolicy      = regexp.MustCompile(`^admission webhook "[^"]*" denied the request|` + policyDenial + `|` + forbiddenStart + `violates PodSecurity `)
	policyUnready = regexp.MustCompile(forbiddenStart + `not yet ready to handle request|` + policyDenial + `: failed to configure `)
	forOurRights  = regexp.MustCompile(forbiddenStart + `(?:User "|user ".* is attempting to grant RBAC permissions)`)
	byPlugin      = regexp.MustCompile(forbiddenStart)
)

// DryRun creates the sample or, given the version at which it stands, updates it, and stores nothing.
// It returns nil if the replica accepts that. A refusal for our own rights is an error.
func (c *Conn) DryRun(ctx context.Context, s Scope, name string, stands versioner.Version, sample []byte) (*Refusal, error) {
	r := request{method: http.MethodPost, path: s.path(), query: url.Values{"dryRun": {"All"}, "fieldValidation": {"Strict"}}, need: s.need("create"), quotes: true}
	if stands != 0 {
		r.method, r.path, r.need = http.MethodPut, r.path+"/"+name, s.need("update")
	}
	var err error
	if r.body, err = asOf(sample, stands); err != nil {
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
		kind = Passing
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
		kind = Passing
	}
	return &Refusal{kind, e.message}
}

// asOf replaces what ties a sample that was printed by a server to another state of its object.
func asOf(sample []byte, stands versioner.Version) ([]byte, error) {
	var object, metadata map[string]json.RawMessage
	err := json.Unmarshal(sample, &object)
	if err == nil {
		err = json.Unmarshal(object["metadata"], &metadata)
	}
	if err != nil {
		return nil, err
	}
	delete(metadata, "uid")
	delete(metadata, "resourceVersion")
	if stands != 0 {
		metadata["resourceVersion"] = json.RawMessage(`"` + stands.String() + `"`)
	}
	if object["metadata"], err = json.Marshal(metadata); err != nil {
		return nil, err
	}
	return json.Marshal(object)
}
