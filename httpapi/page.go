package httpapi

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"net/http"
	"strings"
)

var (
	//go:embed page/index.html
	pageHTML string
	//go:embed page/style.css
	pageStyle string
	//go:embed page/dom.js
	domScript string
	//go:embed page/words.js
	wordsScript string
	//go:embed page/service.js
	serviceScript string
	//go:embed page/status.js
	statusScript string
	//go:embed page/question.js
	questionScript string
	//go:embed page/main.js
	mainScript string
)

// page is the status page as one document, so that it is one route to authorize.
type page struct{ html, policy string }

func newPage() page {
	// The scripts become one module and share its scope. Only the last runs anything as it loads.
	pageScript := domScript + wordsScript + serviceScript + statusScript + questionScript + mainScript
	return page{
		html: strings.NewReplacer(
			"<style></style>", "<style>"+pageStyle+"</style>",
			`<script type="module"></script>`, `<script type="module">`+pageScript+"</script>",
		).Replace(pageHTML),
		policy: "default-src 'none'; style-src " + hashSource(pageStyle) + "; script-src " + hashSource(pageScript) +
			"; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
	}
}

// hashSource hashes text as a browser does, which is after it has made every line end a newline.
func hashSource(text string) string {
	sum := sha256.Sum256([]byte(strings.ReplaceAll(text, "\r\n", "\n")))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

func (p page) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Security-Policy", p.policy)
	w.Header().Set("Referrer-Policy", "no-referrer")
	writeText(w, "text/html; charset=utf-8", p.html)
}
