package httpapi

import (
	_ "embed"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/gorilla/mux"

	"github.com/rvobserver/rvobserver/internal/core/tier"
)

const (
	observePath = "/v1/observe"
	statusPath  = "/v1/status"
	pagePath    = "/"
	livePath    = "/livez"
	readyPath   = "/readyz"
)

//go:embed openapi.yaml
var openAPI string

func (s *Server) routes() *mux.Router {
	router := mux.NewRouter().SkipClean(true)
	route := func(path string, handler http.HandlerFunc, methods ...string) {
		if path != livePath && path != readyPath {
			handler = s.guarded(path, handler)
		}
		router.HandleFunc(path, handler).Methods(methods...)
		router.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Allow", strings.Join(methods, ", "))
			refusef(http.StatusMethodNotAllowed, "%s takes %s", path, strings.Join(methods, " or ")).write(w)
		})
	}
	route(observePath, s.observe, http.MethodGet, http.MethodPost)
	for path, handler := range map[string]http.HandlerFunc{
		statusPath:      s.status,
		pagePath:        newPage().ServeHTTP,
		"/metrics":      s.cfg.Metrics.Handler().ServeHTTP,
		"/openapi.yaml": func(w http.ResponseWriter, _ *http.Request) { writeText(w, "application/yaml", openAPI) },
		livePath:        func(w http.ResponseWriter, _ *http.Request) { writeText(w, plainText, "ok\n") },
		readyPath:       s.readyz,
	} {
		route(path, handler, http.MethodGet, http.MethodHead)
	}
	router.NotFoundHandler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		refusef(http.StatusNotFound, "no such route: try %s, %s or /openapi.yaml", observePath, statusPath).write(w)
	})
	return router
}

func (s *Server) serveHTTP(w http.ResponseWriter, r *http.Request) {
	if s.draining.Load() {
		w.Header().Set("Connection", "close")
	}
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	s.router.ServeHTTP(w, r)
}

func (s *Server) readyz(w http.ResponseWriter, _ *http.Request) {
	if s.draining.Load() {
		http.Error(w, "not ready: shutting down", http.StatusServiceUnavailable)
		return
	}
	// Staying ready keeps a cluster that is added later from taking every replica out at once.
	if !s.ready.Load() && s.cfg.Ready != nil {
		if err := s.cfg.Ready(); err != nil {
			http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
			return
		}
		s.ready.Store(true)
	}
	writeText(w, plainText, "ok\n")
}

func (s *State) names() []string { return slices.Sorted(maps.Keys(s.Clusters)) }

func (s *State) cluster(name string) (Cluster, error) {
	cluster, ok := s.Clusters[name]
	if !ok {
		return cluster, tier.Invalidf("cluster", "none is named %.80q: want one of [%s]", name, strings.Join(s.names(), ", "))
	}
	return cluster, nil
}

// parseQuery refuses the whole of a malformed query: skipping the broken part could weaken the check.
func parseQuery(query string) (url.Values, error) {
	fields, err := url.ParseQuery(query)
	if err != nil {
		return nil, tier.Invalidf("query", "%v: want name=value pairs joined by ampersands; "+
			"inside a value, write %% as %%25, ; as %%3B and an ampersand as %%26", err)
	}
	return fields, nil
}
