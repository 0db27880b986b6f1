package httpapi

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/rvobserver/rvobserver/httpapi/internal/access"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/observer"
)

// These are no routes, but the names of rights that Kubernetes has no word for.
const (
	keysURL     = observePath + "/etcd-keys"
	clustersURL = observePath + "/clusters/"
)

// tellsOfObjects reports whether the answer would say something of a key, an object, or the objects of a namespace.
// A version alone, or with a resource, shows only that there was a write, and latest that the members are current.
func tellsOfObjects(c observer.Claim) bool {
	return c.Key != "" || namesObjects(c)
}

func namesObjects(c observer.Claim) bool {
	return c.Name != "" || c.Deleted.Name != "" || c.Namespace != "" && !c.Latest
}

// authorize refuses a question about anything that Kubernetes would not let the caller get.
func (s *Server) authorize(c *check, weight int) error {
	if !s.access.Reviews(c.user) {
		return nil
	}
	claims := []observer.Claim{c.request.Claim}
	if len(c.request.Items) > 0 {
		claims = slices.Concat(c.request.Items...)
	}
	if !slices.ContainsFunc(claims, tellsOfObjects) {
		return nil
	}
	// Discovery and the reviews may take the whole timeout.
	if err := s.reserve(c, weight); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.ctx, c.timeLeft())
	defer cancel()
	rights, err := c.rightsNeeded(ctx, claims)
	if err != nil {
		return err
	}
	if err := s.access.Authorize(ctx, c.user, rights); err != nil {
		return reviewRefusal(err)
	}
	return nil
}

func (c *check) rightsNeeded(ctx context.Context, claims []observer.Claim) (rights []access.Right, _ error) {
	if slices.ContainsFunc(claims, func(claim observer.Claim) bool { return claim.Key != "" }) {
		rights = append(rights, access.Right{URL: keysURL})
	}
	// The reviews come from the default cluster, whose roles say nothing of another's objects.
	if name := c.clusterName(); name != DefaultCluster {
		return append(rights, access.Right{URL: clustersURL + name}), nil
	}
	q := c.request.Question
	for _, q.Claim = range claims {
		if !namesObjects(q.Claim) {
			continue
		}
		// An error ends the request: a name that is unknown now might be known by the time that the members are asked.
		asked, err := c.cluster.Observer.Resolve(ctx, q)
		if err != nil {
			return nil, unresolved{err}
		}
		if namesObjects(asked) {
			rights = append(rights, rightTo(asked))
		}
	}
	return rights, nil
}

func rightTo(c observer.Claim) access.Right {
	right := access.Right{
		Resource:  schema.GroupResource{Group: c.Resolved.Group, Resource: c.Resolved.Plural},
		Namespace: c.Namespace, Name: c.Name + c.Deleted.Name,
	}
	switch c.Resolved.String() {
	case "": // several resources, such as all
		right.Resource = schema.GroupResource{Group: "*", Resource: "*"}
	case "namespaces": // Kubernetes takes a Namespace to be within itself.
		right.Namespace = right.Name
	}
	return right
}

// unresolved is the answer that Observe would have given in place of an error of Resolve.
type unresolved struct{ error }

func (e unresolved) report() observer.Report {
	report := observer.Refusal(e.error)
	if errors.Is(e.error, cause.KindUnserved) {
		report.Verdict = observer.VerdictTimeout
	}
	return report
}
