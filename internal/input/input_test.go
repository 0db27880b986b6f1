package input

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/observer"
)

const (
	objectJSON = `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"a","resourceVersion":"5"}}`
	objectYAML = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: a\n  resourceVersion: \"5\"\n"
	object     = "5 Secret.v1. a printed"
	twice      = object + "; " + object
	header     = `"header":{"revision":7}`
)

func TestShapesOfInput(t *testing.T) {
	table := sample(t, "etcdctl-put-fields.txt")
	for name, c := range map[string]struct{ input, want string }{
		"array":                {"[" + objectJSON + "," + objectJSON + "]", twice},
		"JSON with ---":        {objectJSON + "\n---\n" + objectJSON + "\n---\n", twice},
		"indented YAML":        {"\n  " + strings.ReplaceAll(objectYAML+objectYAML, "\n", "\n  "), twice},
		"nested lists":         {`{"kind":"List","items":[{"kind":"List","items":[` + objectJSON + `]},` + objectJSON + `]}`, twice},
		"one empty list":       {`{"kind":"List","items":null}` + objectJSON, object},
		"object named List":    {`{"apiVersion":"a.io/v1","kind":"AllowList","metadata":{"name":"a","resourceVersion":"5"},"items":[1]}`, "5 AllowList.v1.a.io a printed"},
		"Status of a group":    {`{"kind":"Status","status":"Success","details":{"group":"apps","kind":"deployments"}}`, "latest deployments.apps"},
		"versions":             {"5 6\n\"7\"\n", "5; 6; 7"},
		"small alias":          {"kind: List\nitems:\n- &a " + objectJSON + "\n- *a\n", twice},
		"merge key":            {objectYAML + "  <<: {namespace: b}\n", "5 Secret.v1. b a printed"},
		"an unquoted version":  {strings.Replace(objectYAML, `"5"`, "5", 1), object},
		"a version in YAML":    {"---\n010\n", "10"},
		"keys before the type": {strings.Repeat("addressType: IPv4\n"+objectYAML, 2), twice},
		"YAML's own line ends": {"a: \"" + strings.Repeat("x\u2028 ", 6) + "\"\n" + objectYAML + strings.Replace(objectYAML, "5", "6", 1), object + "; 6" + object[1:]},
		"warnings in JSON":     {"Warning: old\n" + objectJSON + "\nW1225 07:17:19.1 1 a.go:1] x\n" + objectJSON, twice},
		"warnings in YAML":     {"Warning: a: b\n" + objectYAML + "Warning: old\n" + objectYAML, twice},
		"pasted from a chat":   {"```json\n// the write\n" + objectJSON + "\n```\n", object},
		"etcdctl's log":        {`{"level":"warn","ts":"now","error":"retry"}` + "\n{" + header + "}", "any 7"},
		"transaction's put":    {"{" + header + `,"responses":[{"response_put":{}},{"response_delete_range":{}},{"response_range":{"kvs":[{"key":"YQ==","mod_revision":2}]}}]}`, "write 7"},
		"transaction's get":    {"{" + header + `,"succeeded":true,"responses":[{"Response":{"ResponseRange":{"kvs":[{"key":"YQ==","mod_revision":2}]}}}]}`, "write 2 a"},
		"hex ids":              {strings.Replace(table, "14988121462934974397", "cdf818194e3a8c32", 1), "any 9 cdf818194e3a8c32"},
		"table of a no-op del": {table + `"Deleted" : 0`, "!nothing was written"},
		"table ending in put":  {table + "\"Succeeded\" : true\n\"ClusterID\" : 0\n\"Revision\" : 9\n", "write 9 etcd"},

		"table of a lease":      {table + `"TTL" : 10`, "!line 5 is from some other etcd command"},
		"table cut short":       {table + `"Key" : "a"`, "!cut short"},
		"watch":                 {"{" + header + `,"events":[]}`, "!some other etcd command"},
		"rounded id":            {`{"header":{"cluster_id":1.4988121462934974e+19,"revision":7}}`, "!round large numbers"},
		"gateway error":         {`{"error":"etcdserver: key is not provided","code":3}`, "!error from the server"},
		"curl -d of a field":    {"resourceVersion=42&timeout=1", "!is a form"},
		"count of a plain del":  {"0\n", "!is not a version"},
		"repeated JSON key":     {`{"kind":"List","items":[` + objectJSON + "],\n" + `"items":[]}`, "!line 2 repeats a key of line 1"},
		"repeated metadata key": {objectYAML + "  name: b\n", "!line 6 repeats a key of line 4"},
		"repeated etcd key":     {"{" + header + "," + header + "}", "!repeats a key"},
		"list items run on":     {"kind: List\nitems:\n- " + strings.ReplaceAll(objectYAML+objectYAML, "\n", "\n  "), "!repeats a key"},
		"second half unwritten": {objectYAML + sample(t, "kubectl-dry-run.yaml"), "!line 6 has no metadata.resourceVersion"},
		"null item":             {`{"kind":"List","items":[null,` + objectJSON + `]}`, "!is not a stored object"},
		"tabs":                  {strings.ReplaceAll(objectYAML, "  ", "\t"), "!it has tabs"},
		"a number as an item":   {`{"kind":"List","items":[5]}`, "!is not a stored object"},
		"text after the end":    {objectYAML + "...\n" + objectYAML, "!not valid JSON or YAML"},
		"a bad comma":           {"[\n" + objectJSON + ",\n{\"a\":\n1,}]\n", "!line 4 is not valid JSON"},
		"fields in YAML":        {"resourceVersion: 42\n", "!as one JSON object"},
		"garbage after JSON":    {objectJSON + "\nnonsense", "!line 2 is not a version"},
		"brace after JSON":      {objectJSON + "}", "!not valid JSON or YAML"},
		"garbage after YAML":    {objectYAML + "nonsense\n", "!not valid JSON or YAML"},
		"sentence after YAML":   {objectYAML + "it broke: badly\n", "!line 6 is a message"},
		"error after YAML":      {objectYAML + "error: timed out\n", "!line 6 is an error from the command"},
		"error before JSON":     {"Error from server (Conflict): x\n" + objectJSON, "!line 1 is an error from the command"},
		"cut short":             {objectJSON + objectJSON[:40], "!cut short"},
		"plain delete":          {`configmap "a" deleted from default namespace`, "!add -o json"},
		"plain dry run":         {"deployment.apps/a created (dry run)\n", "!is from a dry run"},
		"plain table":           {"NAME   DATA   AGE\na      1      2s\n", "!add -o json"},
		"only warnings":         {"Warning: old\n", "!is empty"},
	} {
		t.Run(name, func(t *testing.T) { wantInput(t, c.input, "", c.want) })
	}
}

func TestWhatToolsPrintAroundAnObject(t *testing.T) {
	const (
		bookmark = `{"type":"BOOKMARK","object":{"kind":"Secret","apiVersion":"v1","metadata":{"resourceVersion":"9"}}}`
		table    = `{"kind":"Table","apiVersion":"meta.k8s.io/v1","metadata":{"resourceVersion":"9"},"rows":[{"cells":["a"],"object":%s}]}`
	)
	event := func(eventType, object string) string {
		return fmt.Sprintf(`{"type":%q,"object":%s}`, eventType, object)
	}
	for name, c := range map[string]struct{ input, want string }{
		"bookmarks":          {bookmark + event("ADDED", objectJSON) + bookmark, object},
		"events in an array": {"[" + event("MODIFIED", objectJSON) + "," + event("DELETED", objectJSON) + "]", object + "; any " + object},
		"fields of an event": {objectYAML + "object: {a: b}\ntype: ADDED\n", object},
		"a Table":            {fmt.Sprintf(table, objectJSON), object},
		"a watch of a Table": {event("DELETED", fmt.Sprintf(table, objectJSON)), "any " + object},
		"colours":            {"\x1b[1;39m{\x1b[0m" + objectJSON[1:], object},
		"a prompt":           {"$ kubectl get secret a -o yaml\n" + objectYAML, object},
		"two HTTP headers":   {"HTTP/1.1 100 Continue\n\nHTTP/1.1 201 Created\nDate: now\n\n" + objectJSON, object},

		"only bookmarks":        {bookmark, "!only bookmarks"},
		"an unknown event":      {event("SYNC", objectJSON), "!want ADDED"},
		"an event of nothing":   {event("ADDED", "null"), "!is not a stored object"},
		"a repeated object":     {`{"type":"ADDED","object":` + objectJSON + `,"object":` + objectJSON + "}", "!repeats a key"},
		"a Table of cells":      {fmt.Sprintf(table, "null"), "!Table without its objects"},
		"a failed request":      {"HTTP/2 409\n\n" + objectJSON, "!line 1 is the status of a request that failed"},
		"curl's trace":          {"*   Trying 127.0.0.1:6443...\n" + objectJSON, "!leave out -v"},
		"curl's error":          {objectJSON + "\ncurl: (28) Operation timed out\n", "!line 2 is an error from the command"},
		"kubectl describe":      {"Name:         a\nNamespace:    default\n", "!add -o json"},
		"an audit log":          {`{"kind":"Event","apiVersion":"audit.k8s.io/v1","responseObject":` + objectJSON + "}", "!give its responseObject"},
		"an AdmissionReview":    {`{"kind":"AdmissionReview","request":{"object":` + objectJSON + "}}", "!before the write"},
		"a log entry cut short": {"I1225 07:17:19.1 1 a.go:1] body=<\n\tx\n" + objectJSON, object},
	} {
		t.Run(name, func(t *testing.T) { wantInput(t, c.input, "", c.want) })
	}
}

func TestFurtherFields(t *testing.T) {
	for _, c := range []struct{ file, fields, want string }{
		{"kubectl-jsonpath.txt", "resource=cm&namespace=shop&name=a&uid=u&expect=delete", "delete 227 cm shop a u"},
		{"kubectl-jsonpath.txt", "resourceVersion=227", "!resourceVersion: cannot be combined"},
		{"kubectl-jsonpath.txt", "canary=true", "!is not a field"},
		{"etcdctl-3.7-put.json", "key=k&expect=write", "write 5 k etcd"},
		{"etcdctl-3.7-del.json", "key=k", "delete 7 k etcd"},
		{"etcdctl-3.7-del.json", "expect=reached", "reached 7 etcd"},
		{"etcdctl-3.7-del.json", "expect=write", "!expect: does not fit the item at line 1"},
		{"etcdctl-3.7-txn.json", "key=k", "any 6 k etcd"},
		{"etcdctl-3.7-txn.json", "expect=reached", "reached 6 etcd"},
		{"etcdctl-3.7-get.json", "key=/app/b", "write 6 /app/b etcd"},
		{"etcdctl-3.7-get.json", "key=/app/c", "!key: does not fit"},
		{"etcdctl-3.7-get.json", "expect=delete", "!expect: does not fit"},
		{"etcdctl-3.7-get.json", "resource=cm&name=a", "!name: does not fit"},
		{"kubectl-create.json", "resource=cm&namespace=default&name=one", samples["kubectl-create.json"]},
		{"kubectl-create.json", "resource=secrets", "!resource: does not fit"},
		{"kubectl-create.json", "namespace=shop", "!namespace: does not fit"},
		{"kubectl-create.json", "uid=other", "!uid: does not fit"},
		{"kubectl-create.json", "key=k", "!key: does not fit"},
		{"kubectl-create-two.yaml", "name=c3", "!name: does not fit the item at line 12"},
		{"kubectl-create-custom.json", "resource=widgets.example.com", samples["kubectl-create-custom.json"]},
		{"kubectl-create-custom.json", "resource=widgets.example.org", "!resource: does not fit"},
		{"api-delete-status.json", "namespace=default&name=two&expect=delete", "delete latest configmaps default two"},
		{"api-delete-status.json", "name=one", "!name: does not fit"},
	} {
		t.Run(c.file+"?"+c.fields, func(t *testing.T) { wantInput(t, sample(t, c.file), c.fields, c.want) })
	}

	scale := `{"apiVersion":"autoscaling/v1","kind":"Scale","metadata":{"name":"a","resourceVersion":"5"}}`
	wantInput(t, scale, "", "!resource: is required")
	wantInput(t, scale, "resource=deploy", "5 deploy a printed")

	r, err := FromInput([]byte(objectJSON), query(t, "quorum=2&timeout=9&tier=etcd&waitAll=1&cluster=east"))
	if err != nil || r.Quorum.Etcd != 2 || r.Timeout != 9*time.Second || r.Tier != observer.Etcd || !r.WaitAll || r.Cluster != "east" {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestLimits(t *testing.T) {
	wantTooLarge := func(input string) {
		_, err := FromInput([]byte(input), nil)
		wantInvalid(t, err, "limit of 1000 items")
		if !errors.Is(err, ErrTooLarge) {
			t.Errorf("%v is not ErrTooLarge", err)
		}
	}
	for _, one := range []string{objectJSON, objectYAML, "5\n", sample(t, "etcdctl-put-fields.txt")} {
		if r, err := FromInput([]byte(strings.Repeat(one, MaxItems)), nil); err != nil || len(r.Items) != MaxItems {
			t.Errorf("at the limit: got %d items, %v", len(r.Items), err)
		}
		wantTooLarge(strings.Repeat(one, MaxItems+1))
	}
	wantTooLarge("[" + strings.Repeat("5,", maxChildren) + "never read")

	laughs := objectYAML + "a0: &a0 [x,x,x,x,x,x,x,x,x]\n"
	for i := 1; i < 30; i++ {
		laughs += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	for name, c := range map[string]struct{ input, want string }{
		"aliases":             {laughs, "!aliases that expand past the limit"},
		"alias of itself":     {"kind: List\nitems: &a [*a]\n", "!aliases that expand past the limit"},
		"aliases of a text":   {objectYAML + "a: &a " + strings.Repeat("x", 1<<16) + "\nb: [" + strings.Repeat("*a,", 100) + "]", "!aliases that expand"},
		"a CRD's depth":       {objectYAML + "spec: " + nested(100), object},
		"deep YAML":           {objectYAML + "spec: " + nested(300), "!nesting past the limit of 200"},
		"very deep YAML":      {objectYAML + "spec: " + nested(20_000), "!nesting past the limit of 200"},
		"deep JSON":           {nested(20_000), "!nesting past the limit of 200"},
		"deep skipped JSON":   {`{"spec":` + nested(20_000) + "}", "!nesting past the limit"},
		"lists in lists":      {strings.Repeat("[", 30) + objectJSON + strings.Repeat("]", 30), "!nesting past the limit of 20 "},
		"dense metadata":      {`{"metadata":{"finalizers":[` + strings.Repeat("0,", maxCommas+1) + "0]}}", "!commas"},
		"dense items in YAML": {"items: [" + strings.Repeat("a: b,", maxChildren) + "]", "!limit of 1000 items"},
		"long YAML":           {objectYAML + "a: " + strings.Repeat("x", maxYAMLBytes), "!limit for YAML"},
		"many YAML documents": {strings.Repeat("---\n"+objectYAML+"a: b"+strings.Repeat(",", maxSeparators*2/3)+"\n", 2), twice},
		"dense YAML":          {objectYAML + "spec: [" + strings.Repeat("0,", maxSeparators) + "]", "!limit for YAML"},
	} {
		t.Run(name, func(t *testing.T) { wantInput(t, c.input, "", c.want) })
	}
}

// A marker is put in each place of each sample, and as each kind of token.
func TestErrorsQuoteNoValue(t *testing.T) {
	const marker = "hunter2"
	refused := 0
	for _, name := range []string{"kubectl-create.yaml", "api-list.json", "api-failure-status.json", "etcdctl-3.7-get.json", "etcdctl-del-fields.txt"} {
		text := sample(t, name)
		for at := range text {
			for _, token := range []string{marker, `"` + marker + `"`, "*" + marker + " ", "!" + marker + "!x "} {
				if _, err := FromInput([]byte(text[:at]+token+text[at:]), nil); err != nil {
					if refused++; strings.Contains(err.Error(), marker) {
						t.Fatalf("%s at %d: %v", name, at, err)
					}
				}
			}
		}
	}
	for _, field := range []string{"resourceVersion", "expect", "quorum", "timeout", "tier", "waitAll"} {
		if _, err := FromInput([]byte(field+": "+marker), nil); err == nil || strings.Contains(err.Error(), marker) {
			t.Errorf("%s: got %v", field, err)
		}
	}
	if refused == 0 {
		t.Error("nothing was refused")
	}
}
