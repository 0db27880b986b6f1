package input

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rvobserver/rvobserver/observer"
)

const everyField = "resourceVersion=42&expect=delete&key=+k+&resource=cm&namespace=shop&name=app%0D&uid=u&quorum=etcd%3Dmajority" +
	"&timeout=1.5&tier=etcd&waitAll=true&stopping=m0&stopping=m1&cluster=east"

func TestEveryFieldIsRead(t *testing.T) {
	want := Request{Cluster: "east", Question: observer.Question{
		Claim:  observer.Claim{Version: 42, Expect: observer.ExpectDelete, Key: " k ", Resource: "cm", Namespace: "shop", Name: "app", UID: "u"},
		Quorum: observer.Quorums{Etcd: observer.Majority}, Timeout: 1500 * time.Millisecond,
		Tier: observer.Etcd, WaitAll: true, Stopping: []string{"m0", "m1"},
	}}
	got, err := FromFields(query(t, everyField))
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("from fields: %v\n%s", err, diff)
	}
	body := `{"resourceVersion": 42, "expect": "delete", "key": " k ", "resource": "cm", "namespace": "shop", "name": "app", "uid": "u",
		"quorum": "etcd=majority", "timeout": 1.5, "waitAll": true, "stopping": ["m1"], "cluster": "east"}`
	got, err = FromInput([]byte(body), query(t, "tier=etcd&stopping=m0"))
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("from JSON: %v\n%s", err, diff)
	}
}

func TestNoFieldMayBeEmptyOrRepeated(t *testing.T) {
	for field := range query(t, everyField) {
		fields := query(t, everyField)
		if field != "stopping" {
			fields.Add(field, fields.Get(field))
			_, err := FromFields(fields)
			wantInvalid(t, err, field+": is given more than once: want ")
		}
		fields.Set(field, "")
		_, err := FromFields(fields)
		wantInvalid(t, err, field+": is empty")
		_, err = FromInput([]byte(sample(t, "etcdctl-3.7-put.json")), query(t, field+"="))
		wantInvalid(t, err, field+": is empty")
		_, err = FromInput([]byte(`{"`+field+`": null}`), nil)
		wantInvalid(t, err, field+": is empty")
	}
}

func TestBadFields(t *testing.T) {
	for text, want := range map[string]string{
		"":                                    "resourceVersion: is required",
		"resourceVersion=0":                   "resourceVersion: is not valid: want a whole number",
		"resourceVersion=%22%22":              "resourceVersion: is not valid",
		"resourceVersion=null":                "resourceVersion: is not valid",
		"resourceVersion=9223372036854775808": "resourceVersion: is not valid",
		"resourceversion=2":                   `"resourceversion": is not a field: the fields are resourceVersion,`,
		"resourceVersion=latest&canary=true":  `"canary": is not a field`,
		"resourceVersion=2&%1B[2J=1":          `"\x1b[2J": is not a field`,
		"resourceVersion=2&name=+":            "name: is empty",
		"resourceVersion=2&expect=put":        "expect: is not valid: want write, delete",
		"resourceVersion=2&tier=both":         "tier: is not valid",
		"resourceVersion=2&quorum=0":          "quorum: is not valid: want all, majority",
		"resourceVersion=2&waitAll=maybe":     "waitAll: is not valid",
		"uid=&timeout=0&expect=x&name=":       "expect: ",
		"stopping=m0&stopping=":               "stopping: is empty",
	} {
		_, err := FromFields(query(t, text))
		wantInvalid(t, err, want)
	}
	for body, want := range map[string]string{
		`{"resourceVersion": "2", "resourceVersion": "3"}`:  "resourceVersion: is given more than once",
		`{"resourceVersion": "2", "tier": "etcd"}`:          "tier: is given more than once",
		`{"resourceVersion": "2", "title": {"a": 1}}`:       `"title": is not a field`,
		`{"resourceVersion": "2", "name": ["a"]}`:           "name: is a list or an object",
		`{"resourceVersion": "latest", "stopping": []}`:     "stopping: has no value",
		`{"resourceVersion": 4.2e1}`:                        "resourceVersion: is not valid",
		`{"resourceVersion": "2"} {"resourceVersion": "3"}`: "must be the whole input",
	} {
		wantInput(t, body, "tier=etcd", "!"+want)
	}
}

func TestVersionsAsShellsLeaveThem(t *testing.T) {
	for _, text := range []string{"42%0A", "+42+", "%2242%22", "'42'%0D%0A"} {
		if r, err := FromFields(query(t, "resourceVersion="+text)); err != nil || r.Version != 42 {
			t.Errorf("%s: got %v, %v", text, r.Version, err)
		}
	}
	if r, err := FromFields(query(t, "resourceVersion=%22latest%22%0A")); err != nil || !r.Latest {
		t.Errorf("latest: got %+v, %v", r, err)
	}
}

func TestParseTimeout(t *testing.T) {
	for text, want := range map[string]time.Duration{"5": 5 * time.Second, " 0.25 ": 250 * time.Millisecond, "1m30s": 90 * time.Second} {
		if got, ok := ParseTimeout(text); !ok || got != want {
			t.Errorf("%q: got %v, %v", text, got, ok)
		}
	}
	for _, text := range []string{"", "0", "0s", "-1", "-1s", "NaN", "Inf", "1e3", "1.2.3", "1,5", "9223372036", strings.Repeat("9", 30)} {
		if got, ok := ParseTimeout(text); ok {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

// The client sends what ToFields gives, and the service shares an answer by it.
func TestEveryFieldIsWrittenAsItIsRead(t *testing.T) {
	for _, more := range []string{"&served=true&hash=true", "&served=false&hash=false"} {
		want, err := FromFields(query(t, everyField+more))
		if err != nil {
			t.Fatal(err)
		}
		written := want.ToFields()
		got, err := FromFields(written)
		if diff := cmp.Diff(want, got); err != nil || diff != "" || len(written) != len(Fields) {
			t.Errorf("%s: %v\n%s", written.Encode(), err, diff)
		}
	}
	if written := new(Request).ToFields(); len(written) > 0 {
		t.Errorf("an empty request has the fields %s", written.Encode())
	}
}
