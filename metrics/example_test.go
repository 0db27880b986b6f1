package metrics_test

import (
	"fmt"
	"net/http/httptest"
	"strings"

	"github.com/rvobserver/rvobserver/metrics"
)

// An httpapi.Server counts its questions in the Registry of its Config, and serves that at /metrics.
func ExampleRegistry() {
	registry := metrics.New("v1.2.3")
	registry.SetReloadSuccessful(false)

	scrape := httptest.NewRecorder()
	registry.Handler().ServeHTTP(scrape, httptest.NewRequest("GET", "/metrics", nil))
	for line := range strings.Lines(scrape.Body.String()) {
		if strings.HasPrefix(line, "rvobserver_config") {
			fmt.Print(line)
		}
	}
	// Output: rvobserver_config_last_reload_successful 0
}
