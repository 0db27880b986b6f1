package access

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"golang.org/x/sync/singleflight"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/token/cache"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	tokenreview "k8s.io/apiserver/plugin/pkg/authenticator/token/webhook"
	authenticationv1 "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authorizationv1 "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"

	"github.com/rvobserver/rvobserver/internal/core/async"
)

const (
	allowTTL      = time.Minute
	denyTTL       = 5 * time.Second
	reviewTimeout = 5 * time.Second
	// reviewsPerSecond bounds what callers with made-up tokens can cost the apiserver.
	reviewsPerSecond = 100
	// reviewsAtOnce is for one request. With more objects than that, a review of all namespaces is worth a try.
	reviewsAtOnce = 8
)

// delegate leaves authentication and authorization to a kube-apiserver.
type delegate struct {
	servers    failover
	tokens     authenticator.Token
	authorizer authorizer.Authorizer
	reviews    singleflight.Group
}

func newDelegate(cfg *rest.Config, allowPlaintext bool, replicas func() []*url.URL) (*delegate, error) {
	server, _, err := rest.DefaultServerUrlFor(cfg)
	if err != nil {
		return nil, err
	}
	if server.Scheme == "http" && !IsLoopback(server.Hostname()) && !allowPlaintext {
		return nil, fmt.Errorf("callers' tokens would go to %s in the clear: give a kubeconfig with an https server %s",
			server.Host, unlessEncrypted)
	}
	cfg = rest.CopyConfig(cfg)
	cfg.QPS, cfg.Burst, cfg.RateLimiter = reviewsPerSecond, 2*reviewsPerSecond, nil
	servers, err := newFailover(cfg, replicas)
	if err != nil {
		return nil, err
	}
	client := &http.Client{Transport: servers}
	authn, authnErr := authenticationv1.NewForConfigAndClient(cfg, client)
	authz, authzErr := authorizationv1.NewForConfigAndClient(cfg, client)
	if err := errors.Join(authnErr, authzErr); err != nil {
		return nil, err
	}

	retry := wait.Backoff{Duration: 200 * time.Millisecond, Jitter: 0.2, Steps: 2}
	reviewer, authnErr := tokenreview.NewFromInterface(authn, nil, retry, reviewTimeout, tokenreview.AuthenticatorMetrics{
		RecordRequestTotal:   recordStatus,
		RecordRequestLatency: func(context.Context, string, float64) {},
	})
	d := &delegate{servers: servers, tokens: cache.New(classifyErrors(reviewer), false, allowTTL, denyTTL)}
	d.authorizer, authzErr = authorizerfactory.DelegatingAuthorizerConfig{
		SubjectAccessReviewClient: authz,
		AllowCacheTTL:             allowTTL,
		DenyCacheTTL:              denyTTL,
		WebhookRetryBackoff:       &retry,
	}.New()
	return d, errors.Join(authnErr, authzErr)
}

// authorize tries the wider rights first, since one of those usually covers all that a caller asks about.
// It stops at the first denial, so a caller who may not ask costs few reviews.
func (d *delegate) authorize(ctx context.Context, caller user.Info, rights []Right) error {
	holds := func(right Right) bool { return d.review(ctx, caller, right) == nil }
	many := len(rights) > reviewsAtOnce
	for batch := range slices.Chunk(rights, reviewsAtOnce) {
		errs := async.Map(batch, func(right Right) error {
			everywhere, anyName := Right{Resource: right.Resource}, Right{Resource: right.Resource, Namespace: right.Namespace}
			if right.URL == "" && (many && holds(everywhere) || holds(anyName)) {
				return nil
			}
			return d.review(ctx, caller, right)
		})
		if err := cmp.Or(errs...); err != nil {
			return err
		}
	}
	return nil
}

// review asks about the verb get whatever the method, since no route changes anything.
func (d *delegate) review(ctx context.Context, caller user.Info, right Right) error {
	const reviews = "subjectaccessreviews.authorization.k8s.io"
	// The authorizer caches answers, but would send one review for each request that misses at once.
	key := fmt.Sprintf("%#v %q %q %q %q", right, caller.GetName(), caller.GetUID(), caller.GetGroups(), caller.GetExtra())
	outcome := d.reviews.DoChan(key, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reviewTimeout)
		defer cancel()
		decision, _, err := d.authorizer.Authorize(ctx, right.attributes(caller))
		switch {
		case decision == authorizer.DecisionAllow:
			return nil, nil
		case err != nil:
			return nil, reviewError{reviews, err}
		}
		return nil, ForbiddenError{caller.GetName(), right}
	})
	select {
	case result := <-outcome:
		return result.Err
	case <-ctx.Done():
		return reviewError{reviews, ctx.Err()}
	}
}

// statusKey holds a *string for the HTTP status of a TokenReview.
type statusKey struct{}

func recordStatus(ctx context.Context, status string) {
	if recorded, ok := ctx.Value(statusKey{}).(*string); ok {
		*recorded = status
	}
}

// classifyErrors separates a refused token from a failed review, which reviewer both returns as
// errors. Only the first may be cached, and only the first is the caller's fault.
func classifyErrors(reviewer authenticator.Token) authenticator.TokenFunc {
	return func(ctx context.Context, token string) (*authenticator.Response, bool, error) {
		var status string
		caller, ok, err := reviewer.AuthenticateToken(context.WithValue(ctx, statusKey{}, &status), token)
		if err != nil && status != "200" && status != "201" {
			return nil, false, reviewError{"tokenreviews.authentication.k8s.io", err}
		}
		return caller, ok, nil
	}
}

// reviewError keeps its cause out of its text, which goes to callers who may be anybody.
type reviewError struct {
	resource string
	cause    error
}

func (e reviewError) Error() string {
	if apierrors.IsForbidden(e.cause) || apierrors.IsUnauthorized(e.cause) {
		return "access could not be reviewed: the service's own account needs the verb create on " + e.resource
	}
	return fmt.Sprintf("access could not be reviewed: the kube-apiserver did not answer for %s; ask again", e.resource)
}

func (e reviewError) Unwrap() error { return e.cause }

// findReviewError also looks inside the aggregate of several methods, which errors.As cannot.
func findReviewError(err error, found *reviewError) bool {
	if all, ok := errors.AsType[utilerrors.Aggregate](err); ok {
		err = errors.Join(all.Errors()...)
	}
	return errors.As(err, found)
}
