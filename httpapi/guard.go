package httpapi

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"

	"go.uber.org/zap"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/rvobserver/rvobserver/httpapi/internal/access"
)

// guarded lets in only callers who may use the route, and puts the caller in the request's context.
func (s *Server) guarded(route string, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		caller, refused := s.admit(w, r, route)
		if refused != nil {
			s.refuse(w, r, route, refused)
			return
		}
		next(w, r.WithContext(request.WithUser(r.Context(), caller)))
	}
}

// admit returns the caller: its user, or without authentication its address.
func (s *Server) admit(w http.ResponseWriter, r *http.Request, route string) (user.Info, *refusal) {
	switch {
	case s.localOnly && !access.IsLoopback((&url.URL{Host: r.Host}).Hostname()):
		// Against DNS rebinding: a web page can point its own name at 127.0.0.1, but Host still shows that name.
		return nil, refusef(http.StatusForbidden,
			"Host: without authentication this service answers only to localhost or a loopback address")
	case isCrossOrigin(r, route):
		// Also with authentication: a browser sends its certificate or password on any page's behalf.
		return nil, refusef(http.StatusForbidden, "Origin: web pages of other origins may not use this service")
	case !s.access.Authenticates():
		address, _, _ := net.SplitHostPort(r.RemoteAddr)
		return &user.DefaultInfo{Name: address}, nil
	}
	caller, err := s.access.Check(r, route)
	if err == nil && route == pagePath && s.access.Reviews(caller) {
		// The page would be empty without it.
		err = s.access.Authorize(r.Context(), caller, []access.Right{{URL: statusPath}})
	}
	_, forbidden := errors.AsType[access.ForbiddenError](err)
	// A browser goes on sending the password that it has, until that gets a 401.
	another := forbidden && route == pagePath && r.URL.Query().Has(signInParameter)
	switch {
	case err == nil:
		return caller, nil
	case !errors.Is(err, access.ErrUnauthenticated) && !another:
		return nil, reviewRefusal(err)
	case s.access.TakesTokens() && route == pagePath:
		w.Header().Set("WWW-Authenticate",
			`Basic realm="rvobserver: any user name, and your token as the password", charset="UTF-8"`)
		err = fmt.Errorf("%w; in a browser, give any user name and the token as the password", err)
	case s.access.TakesTokens():
		w.Header().Set("WWW-Authenticate", `Bearer realm="rvobserver"`)
	}
	return nil, refusef(http.StatusUnauthorized, "%v", err)
}

// reviewRefusal takes the error of a review: a denial or a failure.
func reviewRefusal(err error) *refusal {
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
	if route == pagePath && strings.Contains(r.Header.Get("Accept"), "text/html") {
		writeRefusalPage(w, refused, s.access)
		return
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
