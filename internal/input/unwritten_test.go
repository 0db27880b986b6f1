package input

import (
	"strings"
	"testing"
)

// wantRead holds an input, with latest, to being read or to part of an error.
func wantRead(t *testing.T, input, fields, refusal string) Request {
	t.Helper()
	r, err := FromInput([]byte(input), query(t, "resourceVersion=latest&"+fields))
	if refusal != "" {
		wantInvalid(t, err, refusal)
	} else if err != nil || len(r.Items) == 0 {
		t.Errorf("%.60q: got %d items and error %v", input, len(r.Items), err)
	}
	return r
}

func TestEtcdAnswersThatChangedNothing(t *testing.T) {
	const (
		get   = `{"Response":{"ResponseRange":{"kvs":[{"key":"YQ==","mod_revision":2,"value":"hunter2"}],"count":1}}}`
		put   = `{"Response":{"ResponsePut":{}}}`
		del   = `{"Response":{"ResponseDeleteRange":{}}}`
		inner = "\"ClusterID\" : 0\n\"Revision\" : 9\n"
		key   = "\"Key\" : \"a\"\n\"ModRevision\" : 2\n"
	)
	table := sample(t, "etcdctl-put-fields.txt")
	failed := func(responses string) string { return "{" + header + `,"responses":[` + responses + "]}" }
	passed := func(responses string) string { return `{"succeeded":true,` + failed(responses)[1:] }
	for name, c := range map[string]struct{ input, fields, want string }{
		"else read":             {failed(get), "", "!comparison failed"},
		"else wrote":            {failed(put), "", "write 7"},
		"then read":             {passed(get), "", "write 2 a"},
		"then deleted nothing":  {passed(del), "", "!nothing was written"},
		"then also put":         {passed(del + "," + put), "", "write 7"},
		"then did nothing":      {"{" + header + `,"succeeded":true}`, "", "!nothing was written"},
		"the position alone":    {failed(get), "expect=reached", "reached 2 a"},
		"fields: no else":       {table + `"Succeeded" : false`, "", "!comparison failed"},
		"fields: else wrote":    {table + "\"Succeeded\" : false\n" + inner, "", "write 9 etcd"},
		"fields: no such key":   {table + "\"More\" : false\n\"Count\" : 0", "", "!nothing was written"},
		"fields: any will do":   {table + `"Deleted" : 0`, "expect=any", "any 9 etcd"},
		"fields: keys, cut off": {table + key, "", "!cut short"},
		"fields: keys":          {table + key + `"Count" : 1`, "", "write 2 a etcd"},
	} {
		t.Run(name, func(t *testing.T) { wantInput(t, c.input, c.fields, c.want) })
	}
}

func TestLinesThatShowAFailure(t *testing.T) {
	const deleting = "Warning: Detected changes to resource a which is currently being deleted."
	for line, refusal := range map[string]string{
		deleting:                        "is being deleted",
		`Warning: unknown field "nope"`: "dropped an unknown field",
		`I1230 00:08:14.1 7 warnings.go:110] "Warning: unknown field \"nope\""`: "dropped an unknown field",
		"Error: UPGRADE FAILED: no":                "is an error from the command",
		`error validating "a.yaml": no`:            "is an error from the command",
		`resource mapping not found for name: "a"`: "is an error from the command",
		"panic: no":                                     "is an error from the command",
		"Warning: v1 Endpoints is deprecated":           "",
		`level=WARN msg="unable to find exact version"`: "",
	} {
		for _, input := range []string{objectJSON, objectYAML, "secret/a"} {
			wantRead(t, input+"\n"+line+"\n", "", refusal)
		}
		want := object
		if refusal != "" {
			want = "!" + refusal
		}
		wantInput(t, objectYAML+line+"\n", "", want)
	}
	wantRead(t, deleting+"\nsecret/a", "expect=delete", "")
}

func TestAListInYAMLThatIsCutShort(t *testing.T) {
	whole := sample(t, "kubectl-apply-unchanged-list.yaml")
	for end := range strings.Index(whole, "kind: List") + len("kind: List") {
		for _, fields := range []string{"", "resourceVersion=latest"} {
			if r, err := FromInput([]byte(whole[:end]), query(t, fields)); err == nil {
				t.Fatalf("the first %d bytes gave %d items with %q", end, len(r.Items), fields)
			}
		}
	}
	wantRead(t, whole, "", "")
	wantInput(t, `{"items":[`+objectJSON+"]}", "", object)
}

func TestStatesOfARelease(t *testing.T) {
	for info, refusal := range map[string]string{
		`"status": "deployed"`: "",
		`"status": "pending-install", "description": "Dry run complete"`: "is a dry run",
		`"status": "pending-upgrade"`:                                    "has failed or is pending",
		`"status": "failed"`:                                             "has failed or is pending",
		`"status": "uninstalled"`:                                        "was uninstalled",
		`"status": "superseded"`:                                         "latest revision",
	} {
		input := strings.Replace(release(prices), `"info": {`, `"info": {`+info, 1)
		wantRead(t, input, "", refusal)
		wantRead(t, input, "expect=delete", "")
	}
}

func TestAReleaseOfAnOCIChart(t *testing.T) {
	const (
		pulled = "Pulled: registry.example/charts/c:1.0.0_a\nDigest: sha256:465752ed83c9\n"
		plus   = `registry.example/charts/c:1.0.0_a contains an underscore.

OCI artifact references (e.g. tags) do not support the plus sign (+). To support
storing semantic versions, Helm adopts the convention of changing plus (+) to
an underscore (_) in chart version tags when pushing to a registry and back to
a plus (+) when pulling from a registry.
`
	)
	upper := strings.Replace(release(prices), "w.yaml", "w.YAML", 1)
	for _, input := range []string{pulled + upper, pulled + plus + upper, pulled + "---\n" + widgetCRD + "---\n" + prices} {
		if r := wantRead(t, input, "", ""); len(r.Items) != 2 {
			t.Errorf("got %q, want the CRD and the ConfigMap", declaredIn(r))
		}
	}
	wantRead(t, pulled, "", "holds no object")
}

func TestNamesOfSeveralNamespaces(t *testing.T) {
	for _, fields := range []string{"expect=delete", "expect=delete&namespace=shop", ""} {
		wantRead(t, "configmap/a\nsecret/a\nconfigmap/a\n", fields, "(line 1; line 3), and the namespaces")
		wantRead(t, "namespace/a\nconfigmap/a\nsecret/a\nnamespace/a\n", fields, "")
	}
	if _, err := FromManifests([]File{{Typed: true, Data: []byte("cm/a cm/a")}}, query(t, "resourceVersion=latest")); err != nil {
		t.Errorf("a name that was typed twice: %v", err)
	}
}

func TestWhatIsLeftOut(t *testing.T) {
	with := func(old, replacement string) string { return strings.Replace(release(prices), old, replacement, 1) }
	const ran = `"hooks": [{"last_run": {"phase": "Succeeded"}, `
	for _, c := range []struct{ input, fields, want string }{
		{release(prices), "", ""},
		{release(prices), "served=false", "the chart's crds folder"},
		{release(prices), "served=false&expect=delete", ""},
		{with(`"hooks": [{`, ran), "", "hooks"},
		{with(`"hooks": [{`, ran+`"delete_policies": ["hook-succeeded"], `), "", ""},
		{with(`"chart": {`, `"chart": {"metadata": {"dependencies": [{}]}, `), "", "subcharts"},
		{release("# Source: c/charts/sub/templates/a.yaml\n" + prices), "", "subcharts"},
		{with(`"chart"`, `"other"`), "", "lacks the chart"},
		{"cm/a", "expect=delete", ""},
	} {
		got := strings.Join(wantRead(t, c.input, c.fields, "").LeftOut, "; ")
		if !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%.90q with %q: got %q, want %q", c.input, c.fields, got, c.want)
		}
	}
	for name, clauses := range map[string]int{"api-delete-with-finalizer.json": 1, "kubectl-patch-last-finalizer.yaml": 0} {
		if r, err := FromInput([]byte(sample(t, name)), nil); err != nil || len(r.LeftOut) != clauses {
			t.Errorf("%s: got %q (%v), want %d clauses", name, r.LeftOut, err, clauses)
		}
	}
}
