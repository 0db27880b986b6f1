package input

import (
	"fmt"
	"math"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

const fieldNames = "resourceVersion, expect, key, resource, namespace, name, uid, quorum, timeout, tier, waitAll, served, stopping and cluster"

// validValue describes a valid value of a field. It is empty for a name that is no field.
func validValue(field string) string {
	switch field {
	case "resourceVersion":
		return "a whole number from 2 to 9223372036854775807, or latest"
	case "expect":
		return "write, delete, any, reached or present"
	case "key":
		return "an etcd key, such as /app/config"
	case "resource":
		return "a resource as kubectl spells it, such as configmaps or deployments.apps"
	case "namespace":
		return "a namespace, such as default"
	case "name":
		return "the object's metadata.name"
	case "uid":
		return "the object's metadata.uid"
	case "quorum":
		return "all, majority, a number from 1 up, or one per tier as in etcd=majority,apiserver=all"
	case "timeout":
		return "a duration above zero, such as 5s or 500ms, or a number of seconds"
	case "tier":
		return "etcd or apiserver"
	case "waitAll", "served":
		return "true or false"
	case "stopping":
		return "a member's name, hex id, URL or host:port"
	case "cluster":
		return "the name of a configured cluster, such as default"
	}
	return ""
}

func badField(field, problem string) error {
	return tier.Invalidf(field, "%s: want %s", problem, validValue(field))
}

// FromFields reads the fields of a question by their HTTP names. Whether they
// make sense together is for the Observer to say.
func FromFields(fields url.Values) (Request, error) {
	r, err := parseFields(fields)
	if err == nil && !r.hasVersion() {
		return Request{}, badField("resourceVersion", "is required")
	}
	return r, err
}

func (r *Request) hasVersion() bool { return r.Latest || r.Version != 0 }

func parseFields(fields url.Values) (Request, error) {
	var (
		r          Request
		firstErr   error
		firstField string
	)
	for field, values := range fields {
		// Maps have no order, and the same question should get the same error.
		if err := r.setAll(field, values); err != nil && (firstErr == nil || field < firstField) {
			firstErr, firstField = err, field
		}
	}
	if firstErr != nil {
		return Request{}, firstErr
	}
	return r, nil
}

func (r *Request) setAll(field string, values []string) error {
	switch {
	case validValue(field) == "":
		return tier.Invalidf(fmt.Sprintf("%.40q", field), "is not a field: the fields are %s", fieldNames)
	case len(values) == 0:
		return badField(field, "has no value")
	case len(values) > 1 && field != "stopping":
		return badField(field, "is given more than once")
	}
	for _, value := range values {
		// An etcd key may start or end with a space.
		if field != "key" {
			value = strings.TrimSpace(value)
		}
		if value == "" {
			return badField(field, "is empty (is a shell variable unset?)")
		}
		if !r.set(field, value) {
			return badField(field, "is not valid")
		}
	}
	return nil
}

func (r *Request) set(field, value string) (ok bool) {
	var err error
	switch field {
	case "resourceVersion":
		r.Version, r.Latest, ok = parseVersion(value)
		return ok
	case "expect":
		r.Expect = observer.Expect(strings.ToLower(value))
		return r.Expect == observer.ExpectWrite || r.Expect == observer.ExpectDelete || r.Expect == observer.ExpectPresent || acceptsEither(r.Expect)
	case "tier":
		r.Tier = observer.TierName(strings.ToLower(value))
		return r.Tier == observer.Etcd || r.Tier == observer.APIServer
	case "key":
		r.Key = value
	case "resource":
		r.Resource = value
	case "namespace":
		r.Namespace = value
	case "name":
		r.Name = value
	case "uid":
		r.UID = value
	case "cluster":
		r.Cluster = value
	case "stopping":
		r.Stopping = append(r.Stopping, value)
	case "quorum":
		r.Quorum, err = observer.ParseQuorums(value)
	case "timeout":
		r.Timeout, err = ParseTimeout(value)
	case "waitAll":
		r.WaitAll, err = strconv.ParseBool(value)
	case "served":
		r.Served, err = strconv.ParseBool(value)
		r.SkipServed = !r.Served
	}
	return err == nil
}

func parseVersion(text string) (version versioner.Version, latest, ok bool) {
	if strings.EqualFold(versioner.Trim(text), "latest") {
		return 0, true, true
	}
	version, err := versioner.Parse(text)
	return version, false, err == nil
}

// acceptsEither reports whether e holds for a write and for a delete.
func acceptsEither(e observer.Expect) bool {
	return e == observer.ExpectAny || e == observer.ExpectReached
}

// ParseTimeout reads a duration above zero: "5s", "500ms", or a bare number of seconds.
func ParseTimeout(text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	if strings.Trim(text, "0123456789.") == "" {
		text += "s"
	}
	// The upper bound leaves callers room to add a margin.
	timeout, err := time.ParseDuration(text)
	if err != nil || timeout <= 0 || timeout > math.MaxInt64/2 {
		return 0, badField("timeout", "is not valid")
	}
	return timeout, nil
}
