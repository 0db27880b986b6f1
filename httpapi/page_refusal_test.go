package httpapi

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/httpapi/internal/access"
)

func TestACallersNameStaysTextInARefusal(t *testing.T) {
	w := httptest.NewRecorder()
	writeRefusalPage(w, &refusal{status: http.StatusForbidden, message: "<b>bob</b> needs a right"}, &access.Control{})
	if got := w.Body.String(); w.Code != http.StatusForbidden || !strings.Contains(got, "<samp>&lt;b&gt;bob&lt;/b&gt; needs a right</samp>") {
		t.Errorf("got %d: %s", w.Code, got)
	}
}
