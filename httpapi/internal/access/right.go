package access

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
)

// Right is the verb get on a URL, or else on objects. An empty Namespace or Name stands for all.
type Right struct {
	URL             string
	Resource        schema.GroupResource
	Namespace, Name string
}

func (r Right) attributes(caller user.Info) authorizer.AttributesRecord {
	return authorizer.AttributesRecord{
		User: caller, Verb: "get", Path: r.URL, ResourceRequest: r.URL == "",
		APIGroup: r.Resource.Group, Resource: r.Resource.Resource, Namespace: r.Namespace, Name: r.Name,
	}
}

// ForbiddenError says which right a caller lacks.
type ForbiddenError struct {
	user  string
	right Right
}

func (e ForbiddenError) Error() string {
	r := e.right
	if r.URL != "" {
		return fmt.Sprintf("forbidden: %q needs a ClusterRole with the verb get on the nonResourceURL %s", e.user, r.URL)
	}
	what, where := r.Resource.String(), "cluster-wide"
	if r.Name != "" {
		what += fmt.Sprintf(" %.253q", r.Name)
	}
	if r.Namespace != "" {
		where = fmt.Sprintf("in the namespace %.63q", r.Namespace)
	}
	return fmt.Sprintf("forbidden: %q needs the verb get on %s %s, to ask about it", e.user, what, where)
}

// Public is Error without the caller's text.
func (e ForbiddenError) Public() string {
	return fmt.Sprintf("forbidden: %q lacks the verb get on %s", e.user, cmp.Or(e.right.URL, "an object that it named"))
}
