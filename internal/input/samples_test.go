package input

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

var samples = map[string]string{
	"api-delete-status.json":             "latest configmaps",
	"api-delete-with-finalizer.json":     "231 ConfigMap.v1. default fin fcaf printed",
	"api-failure-status.json":            "!reports a failure, so nothing was written",
	"api-list.json":                      "227 ConfigMap.v1. default jp d930 printed",
	"api-watch-error.json":               "!is an ERROR event",
	"api-watch.json":                     watched,
	"curl-include.txt":                   watchedFirst,
	"curl-progress.txt":                  "!add -s",
	"etcdctl-3.4-del-nothing.json":       "any 4 etcd",
	"etcdctl-3.4-del.json":               "delete 4 etcd",
	"etcdctl-3.4-get.json":               "write 3 /app/b etcd",
	"etcdctl-3.4-put.json":               "any 2 etcd",
	"etcdctl-3.4-txn-no-write.json":      "any 3 etcd",
	"etcdctl-3.4-txn.json":               "write 3 etcd + delete 3 etcd",
	"etcdctl-3.7-del-nothing.json":       "any 7 etcd",
	"etcdctl-3.7-del.json":               "delete 7 etcd",
	"etcdctl-3.7-get.json":               "write 6 /app/b etcd",
	"etcdctl-3.7-put.json":               "any 5 etcd",
	"etcdctl-3.7-txn-no-write.json":      "any 6 etcd",
	"etcdctl-3.7-txn.json":               "write 6 etcd + delete 6 etcd",
	"etcdctl-del-fields.txt":             "delete 9 etcd",
	"etcdctl-get-fields.txt":             "write 3 a etcd; write 4 b etcd",
	"etcdctl-put-fields.txt":             "any 9 etcd",
	"etcdctl-put-hex.json":               "any 8 etcd",
	"etcdctl-put-plain.txt":              "!add -w json",
	"etcdctl-txn-fields.txt":             "write 9 etcd + delete 9 etcd",
	"gateway-del.json":                   "delete 12 etcd",
	"gateway-nested-txn.json":            "write 11 etcd + delete 11 etcd",
	"gateway-put.json":                   "any 11 etcd",
	"kubectl-apply-list.json":            appliedList,
	"kubectl-apply-unchanged-list.yaml":  appliedList,
	"kubectl-create-cluster-scoped.yaml": "211 Namespace.v1. shop 1ad6 printed",
	"kubectl-create-custom.json":         "226 Widget.v1.example.com default w 2261 printed",
	"kubectl-create-two.json":            "214 ConfigMap.v1. default c1 a827 printed; 215 ConfigMap.v1. default c2 6aa8 printed",
	"kubectl-create-two.yaml":            "216 ConfigMap.v1. default c3 f52b printed; 217 ConfigMap.v1. default c4 5afd printed",
	"kubectl-create.json":                "209 ConfigMap.v1. default one a558 printed",
	"kubectl-create.yaml":                "210 ConfigMap.v1. default two 2c51 printed",
	"kubectl-dry-run.yaml":               "!looks like a dry run",
	"kubectl-get-empty-list.json":        "!the list is empty",
	"kubectl-jsonpath.txt":               "227",
	"kubectl-label.yaml":                 "209 ConfigMap.v1. default one a558 printed",
	"kubectl-patch-last-finalizer.yaml":  "any 231 ConfigMap.v1. default fin fcaf printed",
	"kubectl-patch-two.yaml":             "218 ConfigMap.v1. default c1 a827 printed; 219 ConfigMap.v1. default c2 6aa8 printed",
	"kubectl-plain.txt":                  "!add -o json",
	"kubectl-scale.yaml":                 "213 Deployment.v1.apps default app 0762 printed",
	"kubectl-verbose.txt":                watchedFirst,
	"kubectl-watch-events.json":          watched,
	"kubectl-watch-events.yaml":          watched,
	"kubectl-watch-plain.txt":            "!add -o json",
}

const (
	watchedFirst = "67 ConfigMap.v1. default w bb0a printed"
	watched      = watchedFirst + "; 68 ConfigMap.v1. default w bb0a printed; any 69 ConfigMap.v1. default w bb0a printed"
)

const appliedList = "212 ConfigMap.v1. default app 7fc6 printed; 213 Deployment.v1.apps default app 0762 printed"

// savedForms returns text as editors and shells save it.
func savedForms(t *testing.T, text string) map[string]string {
	must := func(text string, err error) string {
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	return map[string]string{
		"plain": text, "BOM": "\uFEFF" + text, "CRLF": crlf, "CR": strings.ReplaceAll(text, "\n", "\r"),
		"Windows-1252": must(charmap.Windows1252.NewEncoder().String(crlf)),
		"UTF-16LE":     must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)),
		"UTF-16BE":     must(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(text)),
	}
}

func TestEverySampleInEveryEncoding(t *testing.T) {
	files, err := os.ReadDir("testdata")
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		if file.IsDir() {
			continue
		}
		for form, text := range savedForms(t, sample(t, file.Name())) {
			t.Run(file.Name()+"/"+form, func(t *testing.T) { wantInput(t, text, "", samples[file.Name()]) })
		}
	}
	for _, text := range savedForms(t, "\n") {
		wantInput(t, text, "", "!is empty")
	}
	wantInput(t, "", "", "!is empty")
	wantInput(t, "4\x002\x00", "", "!UTF-16 without a byte-order mark")
}

// Two outputs in a row give the items of both, or an error if either does. Only a bare version cannot follow YAML.
func TestJoinedSamplesLoseNothing(t *testing.T) {
	for first, wantFirst := range samples {
		for second, wantSecond := range samples {
			if strings.Contains(first+second, "empty-list") {
				continue
			}
			r, err := FromInput([]byte(sample(t, first)+"\n\uFEFF"+sample(t, second)), nil)
			switch got := summary(r.Items); {
			case wantFirst[0] == '!' || wantSecond[0] == '!':
				if err == nil {
					t.Errorf("%s then %s: got %q, want an error", first, second, got)
				}
			case err != nil && strings.HasSuffix(first, ".yaml") && second == "kubectl-jsonpath.txt":
			case got != wantFirst+"; "+wantSecond:
				t.Errorf("%s then %s: got %q, %v", first, second, got, err)
			}
		}
	}
}
