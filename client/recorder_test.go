package client_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/rvobserver/rvobserver/client"
	"github.com/rvobserver/rvobserver/internal/core/writelog"
	"github.com/rvobserver/rvobserver/observer"
)

const (
	configMaps = "/api/v1/namespaces/shop/configmaps"
	deletedA   = `{"kind":"Status","status":"Success","details":{"name":"a","uid":"u"}}`
)

func stored(version int) string {
	return fmt.Sprintf(`{"metadata":{"name":"a","resourceVersion":"%d"}}`, version)
}

// bench is a Recorder between a scripted apiserver and a service that notes its questions.
type bench struct {
	*client.Recorder
	t *testing.T

	mu    sync.Mutex
	asked []string
	// verdict, if set, returns a verdict other than observed for a version, or "".
	verdict func(version string) string
}

func newBench(t *testing.T) *bench {
	b := &bench{t: t}
	b.Recorder = client.NewRecorder(connect(t, client.Config{Server: serve(t, func(w http.ResponseWriter, r *http.Request) {
		b.mu.Lock()
		defer b.mu.Unlock()
		version := r.FormValue("resourceVersion")
		if r.Method == http.MethodPost {
			version = "printed"
		}
		expect := strings.TrimPrefix(r.FormValue("expect"), "write")
		b.asked = append(b.asked, strings.Join(strings.Fields(version+" "+r.FormValue("resource")+" "+r.FormValue("namespace")+" "+r.FormValue("name")+" "+expect), " "))
		if r.FormValue("quorum") != "majority" {
			t.Errorf("the policy is missing from %s", r.URL)
		}
		if b.verdict != nil {
			if verdict := b.verdict(version + expect); verdict != "" {
				http.Error(w, no(verdict), http.StatusConflict)
				return
			}
		}
		fmt.Fprint(w, yes(version))
	})}), observer.Question{Quorum: observer.Quorums{Etcd: observer.Majority, APIServer: observer.Majority}})
	return b
}

// script is an apiserver's answer. Status 0 is a broken connection.
type script struct {
	status int
	body   string
}

var errBroken = errors.New("broken")

func (s script) RoundTrip(*http.Request) (*http.Response, error) {
	if s.status == 0 {
		return nil, errBroken
	}
	response := &http.Response{StatusCode: s.status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(s.body))}
	if strings.HasPrefix(s.body, "\x1f\x8b") {
		response.Header.Set("Content-Encoding", "gzip")
	}
	return response, nil
}

// begin makes the request "METHOD PATH [BODY]", and returns the body of the answer unread.
func (b *bench) begin(request string, answer script) io.ReadCloser {
	parts := append(strings.SplitN(request, " ", 3), "")
	r, err := http.NewRequest(parts[0], "http://apiserver.invalid/api/proxy"+parts[1], strings.NewReader(parts[2]))
	check(b.t, err)
	response, err := b.Wrap(&rest.Config{Host: "http://apiserver.invalid/api/proxy"}).WrapTransport(answer).RoundTrip(r)
	if answer.status == 0 && errors.Is(err, errBroken) {
		return http.NoBody
	}
	check(b.t, err)
	return response.Body
}

func (b *bench) send(request string, answer script) {
	body := b.begin(request, answer)
	defer body.Close()
	if got, err := io.ReadAll(body); err != nil || string(got) != answer.body {
		b.t.Errorf("%s: the program got %.40q, %v", request, got, err)
	}
}

// wait holds Wait to an error, and returns what it asked.
func (b *bench) wait(want error) []string {
	b.t.Helper()
	if err := b.Wait(b.t.Context()); !errors.Is(err, want) {
		b.t.Errorf("Wait: got %v, want %v", err, want)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	asked := b.asked
	b.asked = nil
	slices.Sort(asked)
	return asked
}

func (b *bench) wantAsked(wantErr error, want string) {
	b.t.Helper()
	if got := strings.Join(b.wait(wantErr), "; "); got != want {
		b.t.Errorf("Wait asked %q, want %q", got, want)
	}
}

func TestWhatEachRequestMakesWaitAsk(t *testing.T) {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	fmt.Fprint(packer, stored(7))
	check(t, packer.Close())
	const exact, latest = "7 configmaps shop a", "latest configmaps shop"
	const gone = "latest configmaps shop a delete"
	ok := script{200, stored(7)}
	for _, c := range []struct {
		request string
		answer  script
		want    string
	}{
		{"POST " + configMaps, script{201, stored(7)}, exact},
		{"PATCH " + configMaps + "/a", script{200, packed.String()}, exact},
		{"PUT /apis/apps/v1/namespaces/shop/deployments/a/scale", ok, "7 deployments.v1.apps shop a"},
		{"PUT /api/v1/namespaces/a", ok, "7 namespaces a"},
		{"PUT /api/v1/namespaces/a/status", ok, "7 namespaces a"},
		{"PUT /api/v1/nodes/a/status", ok, "7 nodes a"},
		{"POST /apis/example.com/v1/leases", ok, "7 leases.v1.example.com a"},
		{"POST /apis/example.com/v1/codereviews", ok, "7 codereviews.v1.example.com a"},

		{"DELETE " + configMaps + "/a", ok, latest},
		{"DELETE " + configMaps + "/a?dryRun=All {}", ok, latest},
		{"DELETE " + configMaps, script{403, ""}, latest},
		{"PATCH " + configMaps + "/a", script{200, `{"metadata":{"name":"a","resourceVersion":"7","deletionTimestamp":"2020-01-01T00:00:00Z"}}`}, exact + "; " + latest},
		{"DELETE " + configMaps + "/a", script{200, deletedA}, latest + "; " + gone},
		{"DELETE " + configMaps + "/a", script{200, `{"metadata":{"name":"a","uid":"u"},"status":{}}`}, latest + "; " + gone},
		{"DELETE " + configMaps, script{200, `{"items":[{"metadata":{"name":"a","uid":"u"}}]}`}, latest + "; " + gone},
		{"POST " + configMaps, script{201, "\xd9\xd9\xf7 CBOR"}, latest},
		{"POST " + configMaps, script{201, `{"kind":"Table","metadata":{"resourceVersion":"7"}}`}, latest},
		{"POST " + configMaps, script{201, stored(7) + strings.Repeat(" ", 4<<20)}, latest},
		{"POST " + configMaps, script{504, ""}, latest},
		{"POST " + configMaps, script{}, latest},
		{"POST " + configMaps + "/a/unheard-of", ok, latest},
		{"POST /api/v1/namespaces/shop/pods/a/eviction", ok, "latest pods shop"},
		{"POST /api/v1/namespaces/shop/bindings", ok, "latest pods shop"},

		{"GET " + configMaps + "/a", ok, ""},
		{"POST " + configMaps, script{409, ""}, ""},
		{"POST " + configMaps + "?dryRun=All", ok, ""},
		{"DELETE " + configMaps + `/a {"dryRun":["All"]}`, ok, ""},
		{"PUT /apis/coordination.k8s.io/v1/namespaces/shop/leases/a", ok, ""},
		{"POST /apis/authorization.k8s.io/v1/subjectaccessreviews", script{}, ""},
		{"POST /apis/example.com/v1/accessreviews", script{201, "{}"}, ""},
		{"POST /api/v1/namespaces/shop/serviceaccounts/a/token", ok, ""},
		{"POST /api/v1/namespaces/shop/pods/a/proxy/api/v1/pods", ok, ""},
	} {
		t.Run(c.request, func(t *testing.T) {
			b := newBench(t)
			b.send(c.request, c.answer)
			b.wantAsked(nil, c.want)
			b.wantAsked(nil, "")
		})
	}
}

func TestEachWriteStaysUntilObserved(t *testing.T) {
	b := newBench(t)
	for _, version := range []int{7, 9, 8} {
		b.send("POST "+configMaps, script{201, stored(version)})
	}
	b.send("POST /api/v1/nodes", script{201, stored(5)})
	b.wantAsked(nil, "5 nodes a; 7 configmaps shop a; 8 configmaps shop a; 9 configmaps shop a")

	b.send("POST "+configMaps, script{201, stored(10)})
	b.verdict = func(string) string { return "mismatch" }
	b.wantAsked(observer.ErrMismatch, "10 configmaps shop a")
	b.verdict = func(version string) string { return map[string]string{"10": "expired", "printed": "timeout"}[version] }
	b.wantAsked(observer.ErrTimeout, "10 configmaps shop a; printed")
	b.Reset()
	b.wantAsked(nil, "")
}

func TestAWriteDuringWaitIsKeptForTheNext(t *testing.T) {
	b := newBench(t)
	b.send("DELETE "+configMaps+"/a", script{200, ""})
	b.verdict = func(string) string {
		b.verdict = nil
		b.send("DELETE "+configMaps+"/b", script{200, ""})
		return ""
	}
	b.wantAsked(nil, "latest configmaps shop")
	b.wantAsked(nil, "latest configmaps shop")
}

func TestAnUnreadAnswerIsCoveredByLatest(t *testing.T) {
	b := newBench(t)
	b.send("POST "+configMaps, script{201, stored(6)})
	body := b.begin("POST "+configMaps, script{201, stored(7)})
	b.wantAsked(nil, "6 configmaps shop a; latest configmaps shop")
	check(t, body.Close())
	b.wantAsked(nil, "latest configmaps shop")
	b.wantAsked(nil, "")
}

func TestADeleteDoesNotHideALostWrite(t *testing.T) {
	b := newBench(t)
	b.send("PUT "+configMaps+"/a", script{200, stored(7)})
	b.send("DELETE "+configMaps+"/b", script{200, ""})
	b.verdict = func(version string) string { return map[string]string{"7": "mismatch"}[version] }
	b.wait(observer.ErrMismatch)
}

func TestADeleteIsLostIfItsObjectStandsAgain(t *testing.T) {
	const finalized = `{"metadata":{"name":"a","uid":"u","resourceVersion":"7",` +
		`"deletionTimestamp":"2020-01-01T00:00:00Z","deletionGracePeriodSeconds":0}}`
	standing := map[string]string{"latestdelete": "mismatch"}
	going := map[string]string{"latestdelete": "mismatch", "latestpresent": "mismatch"}
	for name, c := range map[string]struct {
		method, answer string
		verdicts       map[string]string
		want           error
	}{
		"it stands":                  {"DELETE", deletedA, standing, observer.ErrMismatch},
		"it waits for a finalizer":   {"DELETE", deletedA, going, nil},
		"its last finalizer is back": {"PATCH", finalized, going, observer.ErrMismatch},
		"it is long gone":            {"PATCH", finalized, map[string]string{"7": "expired", "printed": "expired"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			b.verdict = func(question string) string { return c.verdicts[question] }
			b.send(c.method+" "+configMaps+"/a", script{200, c.answer})
			b.wait(c.want)
		})
	}
}

func TestMemoryIsBoundedAndNothingIsForgottenInSilence(t *testing.T) {
	b := newBench(t)
	for i := range 3000 {
		b.send(fmt.Sprintf("POST /api/v1/namespaces/n%d/configmaps", i), script{201, stored(i + 2)})
	}
	if asked := b.wait(nil); len(asked) != 1025+writelog.Limit || !slices.Contains(asked, "latest configmaps") {
		t.Errorf("Wait asked %d questions, the last being %q", len(asked), asked[len(asked)-1])
	}
	for i := range 3000 {
		b.send(fmt.Sprintf("POST /apis/example.com/v1/r%d", i), script{201, stored(i + 2)})
	}
	b.wantAsked(client.ErrTooLarge, "")
	b.Reset()
	b.wantAsked(nil, "")
}
