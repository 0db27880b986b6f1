package httpapi

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"go.uber.org/zap"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/rvobserver/rvobserver/httpapi/internal/access"
)

func (s *Server) guarded(route string, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if _, ok := s.admit(w, r, route); ok {
			next(w, r)
		}
	}
}

// admit reports whether the caller may use the route, and has answered if not. A caller is its user, or else its address.
func (s *Server) admit(w http.ResponseWriter, r *http.Request, route string) (caller user.Info, ok bool) {
	var refused *refusal
	switch {
	case s.localOnly && !isLoopback((&url.URL{Host: r.Host}).Hostname()):
		// Against DNS rebinding: a web page can point its own name at 127.0.0.1, but Host still shows that name.
		refused = refusef(http.StatusForbidden, "Host: without authentication this service answers only to localhost or a loopback address")
	case isCrossOrigin(r, route):
		// Also with authentication: a browser sends its certificate or password on any page's behalf.
		refused = refusef(http.StatusForbidden, "Origin: web pages of other origins may not use this service")
	case s.access.Authenticates():
		var err error
		caller, err = s.access.Check(r, route)
		refused = s.refusalFor(w, route, err)
	default:
		address, _, _ := net.SplitHostPort(r.RemoteAddr)
		caller = &user.DefaultInfo{Name: address}
	}
	if refused != nil {
		s.refuse(w, r, route, refused)
	}
	return caller, refused == nil
}

// refusalFor takes an error of access.Check.
func (s *Server) refusalFor(w http.ResponseWriter, route string, err error) *refusal {
	switch {
	case !errors.Is(err, access.ErrUnauthenticated):
		return reviewRefusal(err)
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

// reviewRefusal takes the outcome of a review: nil, a denial or a failure.
func reviewRefusal(err error) *refusal {
	if err == nil {
		return nil
	}
	if forbidden, ok := errors.AsType[access.ForbiddenError](err); ok {
		return &refusal{status: http.StatusForbidden, message: forbidden.Error(), logged: forbidden.Public()}
	}
	logged := fmt.Sprintf("%v: %v", err, errors.Unwrap(err))
	return &refusal{status: http.StatusServiceUnavailable, message: err.Error(), logged: logged}
}

// refuse answers with a refusal, and logs it.
func (s *Server) refuse(w http.ResponseWriter, r *http.Request, route string, refused *refusal) {
	if log := s.errorLog.next(); log != nil {
		log.Warn("request refused", zap.String("route", route), zap.Int("status", refused.status),
			zap.String("remote", r.RemoteAddr), zap.String("reason", cmp.Or(refused.logged, refused.message)))
	}
	refused.write(w)
}

// isCrossOrigin recognizes a browser's cross-origin request, except for a link to the status page.
func isCrossOrigin(r *http.Request, route string) bool {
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
