package httpapi

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"net/http"
	"strings"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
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
	script := joined("dom.js", "words.js", "service.js", "status.js", "question.js", "main.js")
	style := joined("style.css")
	return page{
		html: strings.NewReplacer(
			"<style></style>", "<style>"+style+"</style>",
			`<script type="module"></script>`, `<script type="module">`+script+"</script>",
		).Replace(joined("index.html")),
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

func (p page) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Security-Policy", p.policy)
	w.Header().Set("Referrer-Policy", "no-referrer")
	writeText(w, "text/html; charset=utf-8", p.html)
}
