package httpapi

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"html"
	"net/http"
	"strings"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/rvobserver/rvobserver/httpapi/internal/access"
)

//go:embed page
var pageFiles embed.FS

// joined returns the text of those files of the page, in order.
func joined(names ...string) string {
	var text strings.Builder
	for _, name := range names {
		data, err := pageFiles.ReadFile("page/" + name)
		utilruntime.Must(err)
		text.Write(data)
	}
	return text.String()
}

// page is the status page as one document, so that it is one route to authorize.
type page struct{ html, policy string }

func newPage() page {
	// The scripts become one module and share its scope. Only the last runs anything as it loads.
	script := joined("dom.js", "words.js", "service.js", "servers.js", "status.js", "question.js", "main.js")
	return fill("index.html", script)
}

// fill completes a document with the style, a script, and further pairs of a placeholder and its HTML.
func fill(document, script string, pairs ...string) page {
	style := joined("style.css")
	return page{
		html: strings.NewReplacer(append(pairs,
			"<style></style>", "<style>"+style+"</style>",
			`<script type="module"></script>`, `<script type="module">`+script+"</script>",
		)...).Replace(joined(document)),
		policy: "default-src 'none'; style-src " + hashSource(style) + "; script-src " + hashSource(script) +
			"; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'" +
			"; require-trusted-types-for 'script'",
	}
}

// hashSource hashes text as a browser does, which is after it has made every line end a newline.
func hashSource(text string) string {
	sum := sha256.Sum256([]byte(strings.ReplaceAll(text, "\r\n", "\n")))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

func (p page) ServeHTTP(w http.ResponseWriter, _ *http.Request) { p.write(w, http.StatusOK) }

func (p page) write(w http.ResponseWriter, status int) {
	w.Header().Set("Content-Security-Policy", p.policy)
	w.Header().Set("Referrer-Policy", "no-referrer")
	writeBody(w, status, "text/html; charset=utf-8", []byte(p.html))
}

// signInParameter has the page ask for a password again, if the present one lacks a right.
const signInParameter = "sign-in"

// writeRefusalPage is for a person, whom it tells all that is needed at once.
func writeRefusalPage(w http.ResponseWriter, refused *refusal, control *access.Control) {
	turnedAway := refused.status == http.StatusUnauthorized || refused.status == http.StatusForbidden
	pairs := []string{"<samp></samp>", "<samp>" + html.EscapeString(refused.message) + "</samp>"}
	if turnedAway && control.Delegates() {
		pairs = append(pairs, `id="rights" hidden`, `id="rights"`)
	}
	if turnedAway && control.TakesTokens() {
		pairs = append(pairs, `id="again" hidden`, `id="again"`)
	}
	fill("refusal.html", "", pairs...).write(w, refused.status)
}
