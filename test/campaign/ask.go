package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/test/campaign/judge"
)

// An answer is the part of the gate's document that a caller acts on.
type answer struct {
	OK      bool          `json:"ok"`
	Verdict judge.Verdict `json:"verdict"`
	Message string        `json:"message"`
	Tiers   []tierAnswer  `json:"tiers"`
	// Items takes the place of Tiers in the answer about a printed object.
	Items []answer `json:"items"`
}

type tierAnswer struct {
	Tier    judge.Tier     `json:"tier"`
	Alarms  []string       `json:"alarms"`
	Members []memberAnswer `json:"members"`
}

type memberAnswer struct {
	Name   string `json:"name"`
	Voting bool   `json:"voting"`
	State  string `json:"state"`
	Reason string `json:"reason"`
}

// signals are the HTTP status and the exit code that go with each verdict.
var signals = map[judge.Verdict]struct{ status, exit int }{
	judge.Observed: {http.StatusOK, 0},
	"timeout":      {http.StatusGatewayTimeout, 1},
	"invalid":      {http.StatusBadRequest, 2}, // In a fault, the gate may not know the name of a replica or a resource.
	"unavailable":  {http.StatusServiceUnavailable, 3},
	judge.Mismatch: {http.StatusConflict, 4},
	judge.Expired:  {http.StatusGone, 4},
	judge.Diverged: {http.StatusConflict, 5},
}

// admits returns the limit that an answer names, if any.
func (a answer) admits() judge.Admission {
	waits := slices.ContainsFunc(a.Tiers, func(t tierAnswer) bool {
		return slices.ContainsFunc(t.Members, func(m memberAnswer) bool { return m.Reason == "put-off" })
	})
	switch {
	case waits, strings.Contains(a.Message, cause.ComparedBeforeRestart("").Error()):
		return judge.PutOff
	case strings.Contains(a.Message, cause.ObjectsTookTurns.Error()):
		return judge.TookTurns
	}
	return ""
}

// ask puts a question, and has the servers read that a yes is about. The caller records the result.
func (l *workload) ask(q question) judge.Question {
	ctx, cancel := context.WithTimeout(context.Background(), q.Timeout+judge.Patient)
	defer cancel()
	put := l.overHTTP
	if q.Via != judge.HTTP {
		put = l.command.run
	}
	start := l.rec.now()
	code, body, err := put(ctx, q, l.fieldsOf(q.Claim))
	asked := judge.Question{Span: l.rec.since(start), Claim: q.Claim}

	var a answer
	if err == nil {
		err = json.Unmarshal(body, &a)
	}
	signal, known := signals[a.Verdict]
	agrees := q.Via == judge.HTTP && code == signal.status || q.Via != judge.HTTP && code == signal.exit
	switch {
	case err != nil:
		asked.Message = err.Error()
	case !known || !agrees || a.OK != (a.Verdict == judge.Observed):
		asked.Message = fmt.Sprintf("code %d: %s", code, body)
	case a.OK:
		asked.Verdict, asked.Counted = judge.Observed, a.counted()
		l.reads.follow(asked)
	default:
		asked.Verdict, asked.Message = a.Verdict, a.Message
	}
	if asked.Admits = a.admits(); asked.Admits == judge.PutOff {
		l.lastPutOff.Store(int64(asked.End))
	}
	return asked
}

func (l *workload) overHTTP(ctx context.Context, q question, fields url.Values) (status int, body []byte, err error) {
	return send(ctx, l.client, l.url+fields.Encode(), q.printed)
}

func (a answer) counted() (names []string) {
	if len(a.Items) == 1 {
		a = a.Items[0]
	}
	for _, tier := range a.Tiers {
		for _, m := range tier.Members {
			if tier.Tier == judge.Etcd && m.Voting && m.State == "observed" {
				names = append(names, m.Name)
			}
		}
	}
	return names
}

// fieldsOf leaves out every default.
func (l *workload) fieldsOf(c judge.Claim) url.Values {
	fields := url.Values{}
	set := func(name, value string, wanted bool) {
		if wanted && value != "" {
			fields.Set(name, value)
		}
	}
	set("timeout", c.Timeout.String(), c.Timeout != c.Via.DefaultTimeout())
	set("quorum", "majority", c.Majority)
	set("tier", string(c.Tier), true)
	if c.Printed {
		return fields // the object says the rest
	}
	object := c.Resource != ""
	set("resourceVersion", "latest", true)
	set("resourceVersion", strconv.FormatInt(c.Version, 10), c.Version != judge.Latest)
	set("expect", string(c.Expect), c.Expect != judge.ExpectWrite)
	set("key", c.Key, !object)
	set("resource", c.Resource, true)
	set("namespace", namespace, object)
	set("name", path.Base(c.Key), object && c.Key != "")
	set("uid", c.UID, true)
	set("stopping", l.plane.gateName(c.Stopping), true)
	return fields
}
