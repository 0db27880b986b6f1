package httpapi

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"go.uber.org/zap"

	"github.com/rvobserver/rvobserver/httpapi/internal/access"
)

func (s *Server) guarded(route string, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if s.admit(w, r, route) {
			next(w, r)
		}
	}
}

// admit reports whether the caller may use the route, and has answered if not.
func (s *Server) admit(w http.ResponseWriter, r *http.Request, route string) bool {
	var no *refusal
	switch {
	case s.localOnly && !isLoopback((&url.URL{Host: r.Host}).Hostname()):
		// A web page can point a name of its own at 127.0.0.1, but cannot hide the name.
		no = refusef(http.StatusForbidden, "Host: without authentication this service answers only to localhost or a loopback address")
	case fromAnotherSite(r, route):
		// Also with authentication: a browser sends its certificate or password on any page's behalf.
		no = refusef(http.StatusForbidden, "Origin: web pages of other origins may not use this service")
	case s.access.Authenticates():
		no = s.authenticate(w, r, route)
	}
	if no != nil {
		s.turnAway(w, r, route, no)
	}
	return no == nil
}

func (s *Server) authenticate(w http.ResponseWriter, r *http.Request, route string) *refusal {
	switch err := s.access.Check(r, route); {
	case err == nil:
		return nil
	case errors.Is(err, access.ErrForbidden):
		return refusef(http.StatusForbidden, "%v", err)
	case errors.Is(err, access.ErrReviewFailed):
		no := refusef(http.StatusServiceUnavailable, "%v", err)
		no.logged = fmt.Sprintf("%v: %v", err, errors.Unwrap(err))
		return no
	case !s.access.TakesTokens():
		return refusef(http.StatusUnauthorized, "%v", err)
	case route == pagePath:
		w.Header().Set("WWW-Authenticate", `Basic realm="rvobserver: any user name, and your token as the password", charset="UTF-8"`)
		return refusef(http.StatusUnauthorized, "%v; in a browser, give any user name and the token as the password", err)
	default:
		w.Header().Set("WWW-Authenticate", `Bearer realm="rvobserver"`)
		return refusef(http.StatusUnauthorized, "%v", err)
	}
}

// turnAway answers with a refusal, and logs it.
func (s *Server) turnAway(w http.ResponseWriter, r *http.Request, route string, no *refusal) {
	if log := s.troubles.next(); log != nil {
		log.Warn("request refused", zap.String("route", route), zap.Int("status", no.status),
			zap.String("remote", r.RemoteAddr), zap.String("reason", cmp.Or(no.logged, no.message)))
	}
	no.write(w)
}

// fromAnotherSite recognizes what a browser sends for a page of another origin, but for a link to the status page.
func fromAnotherSite(r *http.Request, route string) bool {
	switch r.Header.Get("Sec-Fetch-Site") {
	case "same-origin", "none":
		return false
	case "":
		origin := r.Header.Get("Origin")
		_, host, _ := strings.Cut(origin, "://")
		return origin != "" && !strings.EqualFold(host, r.Host)
	}
	return route != pagePath || r.Header.Get("Sec-Fetch-Dest") != "document"
}

func isLoopback(host string) bool {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.IsLoopback()
	}
	return strings.EqualFold(strings.TrimSuffix(host, "."), "localhost")
}
