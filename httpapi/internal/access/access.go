// Package access decides who may use the service, and holds its serving certificate.
package access

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/group"
	"k8s.io/apiserver/pkg/authentication/request/bearertoken"
	"k8s.io/apiserver/pkg/authentication/request/union"
	certauth "k8s.io/apiserver/pkg/authentication/request/x509"
	"k8s.io/apiserver/pkg/authentication/token/tokenfile"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/rest"
)

// reloadEvery is how often the files are polled. Polling also follows a swapped
// symlink, as in a mounted Secret, and a file that is missing for a while.
const reloadEvery = time.Second

// ErrUnauthenticated is wrapped when a caller is unknown. Any other error is a ForbiddenError, or a review that failed.
var ErrUnauthenticated = errors.New("not authenticated")

// Config says how the service and its callers prove who they are. The files are followed as they change.
type Config struct {
	// TLSCertFile and TLSKeyFile turn TLS on.
	TLSCertFile, TLSKeyFile string
	// ClientCAFile admits client certificates that these authorities signed.
	ClientCAFile string
	// TokenFile admits the bearer tokens that it lists, in kube-apiserver's format.
	TokenFile string
	// Delegate admits the tokens that this kube-apiserver knows, and has it authorize every caller.
	Delegate *rest.Config
	// AllowAnonymous permits listening beyond loopback with none of the three.
	AllowAnonymous bool
	// AllowPlaintext permits tokens without TLS beyond loopback: from callers, and on to Delegate.
	AllowPlaintext bool
}

// Control is the access rules in force.
type Control struct {
	cfg      Config
	serving  *source[tls.Certificate]
	clientCA *source[x509.CertPool]
	tokens   *source[tokenfile.TokenAuthenticator]
	delegate *delegate
	// authenticator is nil when nobody is asked who they are.
	authenticator authenticator.Request
}

// New reads the files once, and contacts no server. replicas gives the others that may stand in for Delegate's server.
func New(cfg Config, replicas func() []*url.URL) (*Control, error) {
	c := Control{cfg: cfg}
	var errs [4]error
	var methods []authenticator.Request
	switch {
	case (cfg.TLSCertFile == "") != (cfg.TLSKeyFile == ""):
		errs[0] = errors.New("--tls-cert-file and --tls-private-key-file go together: give both")
	case cfg.TLSCertFile != "":
		c.serving, errs[0] = newSource("--tls-cert-file and --tls-private-key-file", parseKeyPair, cfg.TLSCertFile, cfg.TLSKeyFile)
	case cfg.ClientCAFile != "":
		errs[0] = errors.New("--client-ca-file needs TLS: give --tls-cert-file and --tls-private-key-file")
	}
	if cfg.ClientCAFile != "" {
		c.clientCA, errs[1] = newSource("--client-ca-file", parseAuthorities, cfg.ClientCAFile)
		methods = append(methods, certauth.NewDynamic(c.verifyOptions, certauth.CommonNameUserConversion))
	}
	if cfg.TokenFile != "" {
		c.tokens, errs[2] = newSource("--token-auth-file", parseTokens, cfg.TokenFile)
	}
	if cfg.Delegate != nil {
		if c.delegate, errs[3] = newDelegate(cfg.Delegate, cfg.AllowPlaintext, replicas); errs[3] != nil {
			errs[3] = fmt.Errorf("--delegate-auth: %w", errs[3])
		}
	}
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	if c.TakesTokens() {
		methods = append(methods, bearertoken.New(authenticator.TokenFunc(c.authenticateToken)))
	}
	if len(methods) > 0 {
		if cfg.AllowAnonymous {
			return nil, errors.New("--allow-anonymous contradicts --client-ca-file, --token-auth-file and --delegate-auth: " +
				"give one or the other")
		}
		c.authenticator = group.NewAuthenticatedGroupAdder(union.New(methods...))
	}
	return &c, nil
}

// Authenticates reports whether callers must say who they are.
func (c *Control) Authenticates() bool { return c.authenticator != nil }

// TakesTokens reports whether a bearer token is one way to do so.
func (c *Control) TakesTokens() bool { return c.tokens != nil || c.delegate != nil }

// Delegates reports whether Kubernetes decides what callers may do.
func (c *Control) Delegates() bool { return c.delegate != nil }

// TLS returns the serving configuration, or nil for plain HTTP.
func (c *Control) TLS() *tls.Config {
	if c.serving == nil {
		return nil
	}
	cfg := &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.serving.get(), nil },
	}
	if c.clientCA != nil {
		// Verified with each request, not here: probes bring no certificate,
		// and an open connection must not outlive its certificate or authority.
		cfg.ClientAuth = tls.RequestClientCert
	}
	return cfg
}

// Check returns the user if the caller of r may get the route. It needs Authenticates.
func (c *Control) Check(r *http.Request, route string) (user.Info, error) {
	// A browser can be made to ask for a password, but not for a bearer token.
	if _, token, ok := r.BasicAuth(); ok {
		r.Header.Set("Authorization", "Bearer "+token)
	}
	caller, ok, err := c.authenticator.AuthenticateRequest(r)
	var failed reviewError
	switch {
	case ok && c.Reviews(caller.User):
		return caller.User, c.delegate.review(r.Context(), caller.User, Right{URL: route})
	case ok:
		return caller.User, nil
	case findReviewError(err, &failed):
		return nil, failed
	case err != nil:
		return nil, fmt.Errorf("%w: the credentials are unknown or have expired; send %s",
			ErrUnauthenticated, c.acceptedCredentials())
	}
	return nil, fmt.Errorf("%w: send %s", ErrUnauthenticated, c.acceptedCredentials())
}

// Reviews reports whether Kubernetes decides what this caller may do. As on every Kubernetes server,
// system:masters may do anything, which also lets an administrator in while the apiservers are down.
func (c *Control) Reviews(caller user.Info) bool {
	return c.delegate != nil && !slices.Contains(caller.GetGroups(), user.SystemPrivilegedGroup)
}

// Authorize returns the error of the first right that the caller lacks. It needs Reviews.
func (c *Control) Authorize(ctx context.Context, caller user.Info, rights []Right) error {
	return c.delegate.authorize(ctx, caller, rights)
}

func (c *Control) acceptedCredentials() string {
	const token = "a token, as in the header Authorization: Bearer TOKEN"
	const cert = "a client certificate with a common name, signed by --client-ca-file"
	switch {
	case c.clientCA == nil:
		return token
	case !c.TakesTokens():
		return cert
	}
	return token + ", or " + cert
}

// authenticateToken tries the file first, so that its tokens never leave the process.
func (c *Control) authenticateToken(ctx context.Context, token string) (*authenticator.Response, bool, error) {
	if c.tokens != nil {
		if caller, ok, err := c.tokens.get().AuthenticateToken(ctx, token); ok || c.delegate == nil {
			return caller, ok, err
		}
	}
	return c.delegate.tokens.AuthenticateToken(ctx, token)
}

func (c *Control) verifyOptions() (x509.VerifyOptions, bool) {
	options := certauth.DefaultVerifyOptions()
	options.Roots = c.clientCA.get()
	return options, true
}

// Run follows the files until ctx ends.
func (c *Control) Run(ctx context.Context, log *zap.Logger) {
	if c.delegate != nil {
		defer c.delegate.servers.close()
	}
	wait.Until(func() {
		c.serving.reload(log)
		c.clientCA.reload(log)
		c.tokens.reload(log)
	}, reloadEvery, ctx.Done())
}
