package integration

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/test/harness"
)

// question holds the fields that are given. With input, it is `check -f -` and a POST.
type question struct {
	version, expect, key           string
	resource, namespace, name, uid string
	quorum, tier, stopping         string
	timeout                        string
	waitAll, served                bool
	input                          string
}

const latest = "latest"

func at(revision int64) string { return strconv.FormatInt(revision, 10) }

// spell gives the question as HTTP fields and as arguments of check.
func (q question) spell() (fields url.Values, args []string) {
	fields = url.Values{}
	for _, f := range []struct{ field, flag, value string }{
		{"resourceVersion", "", q.version}, {"expect", "--expect=", q.expect}, {"key", "--etcd-key=", q.key},
		{"resource", "--resource=", q.resource}, {"namespace", "--namespace=", q.namespace}, {"name", "--name=", q.name},
		{"uid", "--uid=", q.uid}, {"quorum", "--quorum=", q.quorum}, {"tier", "--tier=", q.tier},
		{"stopping", "--stopping=", q.stopping}, {"timeout", "--timeout=", q.timeout},
	} {
		if f.value != "" {
			fields.Set(f.field, f.value)
			args = append(args, f.flag+f.value)
		}
	}
	if q.waitAll {
		fields.Set("waitAll", "true")
		args = append(args, "--wait-all")
	}
	if q.served {
		fields.Set("served", "true")
		args = append(args, "--served")
	}
	if q.input != "" {
		args = append(args, "-f", "-")
	}
	return fields, args
}

func (q question) send(ctx context.Context, s *harness.Service) (harness.Response, error) {
	method := http.MethodGet
	if q.input != "" {
		method = http.MethodPost
	}
	fields, _ := q.spell()
	return s.Try(ctx, method, "/v1/observe?"+fields.Encode(), q.input)
}

// answer is what a report must say.
type answer struct {
	verdict observer.Verdict
	// members gives the state of these members, in some item and tier.
	members states
	// says are parts of the message.
	says []string
	// byDeadline allows a verdict other than timeout to take the whole timeout.
	byDeadline bool
}

type states map[string]observer.State

func observed(says ...string) answer { return answer{verdict: observer.VerdictObserved, says: says} }
func mismatch(says ...string) answer { return answer{verdict: observer.VerdictMismatch, says: says} }
func expired(says ...string) answer  { return answer{verdict: observer.VerdictExpired, says: says} }
func invalid(says ...string) answer  { return answer{verdict: observer.VerdictInvalid, says: says} }

func unavailable(says ...string) answer {
	return answer{verdict: observer.VerdictUnavailable, says: says}
}

// timeout names a member that is in the way.
func timeout(member string, state observer.State, says ...string) answer {
	return answer{verdict: observer.VerdictTimeout, members: states{member: state}, says: append(says, member)}
}

func behind(member string, says ...string) answer {
	return timeout(member, observer.StateBehind, says...)
}

// nobodyThere is the answer about a version that lies ahead of every member.
func nobodyThere(says ...string) answer {
	return answer{verdict: observer.VerdictTimeout, members: states{"m0": observer.StateBehind}, says: append(says, "all are stuck")}
}

// stuck is for a member that turns from behind to unreachable, or back, as the seconds pass.
func stuck(member string, says ...string) answer {
	return answer{verdict: observer.VerdictTimeout, says: append(says, member+" is ")}
}

func diverged(member string, says ...string) answer {
	return answer{verdict: observer.VerdictDiverged, members: states{member: observer.StateDiverged}, says: append(says, member)}
}

// silent is the answer when no member of a tier is heard at all.
func silent(says ...string) answer {
	return answer{verdict: observer.VerdictUnavailable, says: says, byDeadline: true}
}

func (want answer) takesTheTimeout() bool {
	return want.byDeadline || want.verdict == observer.VerdictTimeout
}

func (want answer) judge(r observer.Report) error {
	var errs []error
	if r.Verdict != want.verdict {
		errs = append(errs, fmt.Errorf("the verdict is %s, want %s", r.Verdict, want.verdict))
	}
	for _, part := range want.says {
		if !strings.Contains(r.Message, part) {
			errs = append(errs, fmt.Errorf("the message lacks %q", part))
		}
	}
	for name, state := range want.members {
		if !slices.ContainsFunc(members(r), func(m observer.MemberReport) bool { return m.Name == name && m.State == state }) {
			errs = append(errs, fmt.Errorf("%s is not %s", name, state))
		}
	}
	if !want.takesTheTimeout() && r.ElapsedSeconds >= longTimeout.Seconds() {
		errs = append(errs, errors.New("a settled verdict waited for the deadline"))
	}
	return errors.Join(errs...)
}

// members lists those of every item and tier.
func members(r observer.Report) (all []observer.MemberReport) {
	for _, item := range r.Items {
		all = append(all, members(item)...)
	}
	for _, tier := range r.Tiers {
		all = append(all, tier.Members...)
	}
	return all
}

// member is the first of that name, or the zero value.
func member(r observer.Report, name string) observer.MemberReport {
	for _, m := range members(r) {
		if m.Name == name {
			return m
		}
	}
	return observer.MemberReport{}
}
