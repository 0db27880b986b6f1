package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/rvobserver/rvobserver/test/campaign/judge"
)

// An answer is the part of the gate's document that a caller acts on.
type answer struct {
	OK      bool          `json:"ok"`
	Verdict judge.Verdict `json:"verdict"`
	Message string        `json:"message"`
	Tiers   []tierAnswer  `json:"tiers"`
}

type tierAnswer struct {
	Members []memberAnswer `json:"members"`
}

type memberAnswer struct {
	Name   string `json:"name"`
	Voting bool   `json:"voting"`
	State  string `json:"state"`
}

func (l *workload) ask(claim judge.Claim) {
	ctx, cancel := context.WithTimeout(context.Background(), claim.Timeout+judge.Patient)
	defer cancel()
	start := l.rec.now()
	status, body, err := get(ctx, l.client, l.url+fieldsOf(claim).Encode())
	q := judge.Question{Span: l.rec.since(start), Claim: claim}

	var a answer
	if err == nil {
		err = json.Unmarshal(body, &a)
	}
	switch yes := a.Verdict == judge.Observed; {
	case err != nil:
		q.Message = err.Error()
	case a.OK != yes || (status == http.StatusOK) != yes || a.Verdict == "invalid":
		q.Message = fmt.Sprintf("HTTP %d: %s", status, body)
	case yes:
		q.Verdict, q.Counted = judge.Observed, a.counted()
		l.reads.follow(q.Counted)
	default:
		q.Verdict, q.Message = a.Verdict, a.Message
	}
	note(l.rec, &l.rec.history.Questions, q)
}

func (a answer) counted() (names []string) {
	for _, tier := range a.Tiers {
		for _, m := range tier.Members {
			if m.Voting && m.State == "observed" {
				names = append(names, m.Name)
			}
		}
	}
	return names
}

func fieldsOf(c judge.Claim) url.Values {
	fields := url.Values{"resourceVersion": {"latest"}, "expect": {string(c.Expect)}, "quorum": {"all"}, "timeout": {c.Timeout.String()}}
	set := func(name, value string, wanted bool) {
		if wanted && value != "" {
			fields.Set(name, value)
		}
	}
	set("resourceVersion", strconv.FormatInt(c.Version, 10), c.Version != judge.Latest)
	set("quorum", "majority", c.Majority)
	set("tier", string(c.Tier), true)
	set("key", c.Key, !c.Object)
	set("resource", "configmaps", c.Object)
	set("namespace", namespace, c.Object)
	set("name", strings.TrimPrefix(c.Key, objectPrefix), c.Object)
	set("uid", c.UID, true)
	return fields
}
