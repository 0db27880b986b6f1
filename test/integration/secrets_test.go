package integration

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/test/harness"
)

// Marked data. A caller gives givenName, and none gives hiddenName.
const (
	markedValue = "marked-value-5e1f0c"
	hiddenName  = "hidden-name-77a2d9"
	givenName   = "given-name-c04b13"
	callerToken = "caller-token-9d83be"
	wrongToken  = "wrong-token-41fa6e"
)

// spellings are the forms that a text takes in the clear, in hex, and at any offset inside base64.
func spellings(text string) []string {
	all := []string{text, hex.EncodeToString([]byte(text))}
	for offset := range 3 {
		all = append(all, base64.StdEncoding.EncodeToString([]byte(text[offset:][:(len(text)-offset)/3*3])))
	}
	return all
}

func wantAbsent(t *testing.T, where, text string, marks ...string) {
	t.Helper()
	for _, mark := range marks {
		for _, spelling := range spellings(mark) {
			if i := strings.Index(text, spelling); i >= 0 {
				t.Errorf("%s gives %s away: ...%s", where, mark, text[max(i-200, 0):i+len(spelling)])
			}
		}
	}
}

// audit is a service with authentication and its most talkative log, whose every word is searched.
type audit struct {
	*harness.Service
	marks []string
}

func newAudit(t *testing.T, credential string, flags ...string) audit {
	t.Helper()
	tokens := filepath.Join(t.TempDir(), "tokens.csv")
	sandboxtest.Must(t, os.WriteFile(tokens, []byte(callerToken+",caller,1\n"), 0o600))
	options := harness.ServeOptions{Args: append(flags, "--token-auth-file", tokens, "--log-level=debug"), Token: callerToken}
	return audit{options.Start(t), []string{markedValue, hiddenName, callerToken, wrongToken, credential}}
}

// ask wants the verdict, so that each kind of answer is really seen.
func (a audit) ask(t *testing.T, q question, want answer) {
	t.Helper()
	insist(t, want, func(timeout string) reports {
		q.timeout = timeout
		response, err := q.send(t.Context(), a.Service)
		sandboxtest.Must(t, err)
		wantAbsent(t, "a response", fmt.Sprint(response.Header, response.Body), a.marks...)
		if q.input == "" && !strings.Contains(q.key+q.name, givenName) {
			wantAbsent(t, "a response to another caller", response.Body, givenName)
		}
		return reports{"serve": response.Report(t)}
	})
}

// finish searches what the service shows to all its callers, and then its whole log.
func (a audit) finish(t *testing.T) {
	t.Helper()
	refusal := a.As(t, wrongToken, nil).Get(t, "/v1/status")
	if refusal.Status != http.StatusUnauthorized {
		t.Errorf("a wrong token: %v", refusal)
	}
	wantAbsent(t, "a refusal", refusal.Body, a.marks...)
	if len(a.Status(t).FailedChecks) == 0 {
		t.Error("the status has no failed check to search")
	}
	for _, path := range []string{"/", "/v1/status", "/metrics"} {
		wantAbsent(t, path, a.Get(t, path).Body, append(a.marks, givenName)...)
	}
	a.Signal(t, syscall.SIGTERM)
	ended := a.Wait(t)
	wantExit(t, ended, 0, `"verdict"`)
	wantAbsent(t, "the log", ended.Stdout+ended.Stderr, a.marks...)
}

func TestMarkedDataOnEtcd(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{Auth: true})
	a := newAudit(t, c.Root.Password, endpoints(c), "--user", "root:"+c.Root.Password)
	given, hidden := "/app/"+givenName, "/app/"+hiddenName
	txn, err := c.Member(0).Client().Txn(t.Context()).Then(clientv3.OpPut(hidden, markedValue), clientv3.OpPut(given, markedValue)).Commit()
	sandboxtest.Must(t, err)
	both, deleted := at(txn.Header.Revision), at(sandboxtest.Delete(t, c, hidden))
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	get := fmt.Sprintf(`{"header":{"revision":%s},"kvs":[{"key":%q,"mod_revision":%[1]s,"value":%[3]q}],"count":1}`, both, encode(given), encode(markedValue))

	a.ask(t, question{version: both}, observed())
	a.ask(t, question{version: both, key: given}, observed())
	a.ask(t, question{version: both, expect: "delete"}, mismatch())
	a.ask(t, question{version: deleted}, mismatch())
	a.ask(t, question{version: deleted, key: given}, mismatch())
	a.ask(t, question{version: latest, key: given, expect: "delete"}, mismatch())
	a.ask(t, question{version: "1000", key: given}, nobodyThere())
	a.ask(t, question{input: get}, observed())
	a.ask(t, question{input: get[:strings.LastIndex(get, `"}]`)]}, invalid())
	a.ask(t, question{input: given + "\n" + markedValue + "\n"}, invalid())

	altered := at(sandboxtest.Put(t, c, hidden, markedValue+"-1"))
	m := alterValue(t, c, hidden, markedValue+"-2")
	a.ask(t, question{version: altered}, diverged(m.Name))
	sandboxtest.Must(t, c.Compact(t.Context(), sandboxtest.Put(t, c, hidden, markedValue)))
	a.ask(t, question{version: both}, expired())
	a.finish(t)

	t.Run("a wrong password", func(t *testing.T) {
		const guess = "wrong-password-0b7d52"
		a := newAudit(t, guess, endpoints(c), "--user", "root:"+guess)
		a.ask(t, question{version: both}, unavailable("password"))
		a.finish(t)
	})
}

func (p *plane) testMarkedData(t *testing.T) {
	a := newAudit(t, p.kube.Token(kube.Admin), append([]string{"--resource=secrets"}, p.both.flags...)...)
	create := func(name, more string) string {
		return p.kubectl(t, "create secret generic "+name+" --from-literal=password="+markedValue+" --save-config -o json"+more)
	}
	hidden, printed := about(t, "secrets", create(hiddenName, "")), create(givenName, "")
	a.marks = append(a.marks, hidden.uid)
	given := about(t, "secrets", printed)
	elsewhere := given
	elsewhere.version = hidden.version

	a.ask(t, question{version: hidden.version}, observed())
	a.ask(t, question{version: hidden.version, expect: "delete"}, mismatch())
	a.ask(t, question{version: hidden.version, resource: "secrets", namespace: "kube-system", tier: "apiserver"}, mismatch())
	a.ask(t, elsewhere, mismatch())
	a.ask(t, question{input: printed}, observed())
	a.ask(t, question{input: printed[:len(printed)/2]}, invalid())
	a.ask(t, question{input: create(givenName+"-dry", " --dry-run=server")}, invalid())
	a.ask(t, question{input: "kind: Secret\napiVersion: v1\nstringData: {password: *" + markedValue + "}\n"}, invalid())

	p.goStale(t)
	p.kubectl(t, "delete secret "+hiddenName)
	a.ask(t, question{version: latest}, behind(p.other.Addr))
	a.finish(t)
}
