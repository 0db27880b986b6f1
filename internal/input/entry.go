package input

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

// entry is what the output of a write says about one item. An empty field of the claim is left open by the input.
type entry struct {
	observer.Claim
	line    int
	compact compactLine
	// defaultExpect is the expectation where neither the input nor the caller sets one.
	defaultExpect observer.Expect
	// mixed marks a transaction that wrote and deleted.
	mixed bool
	// unwritten says how an answer of etcd shows that it changed nothing.
	unwritten string
	// finalizing marks an object that is being deleted, and is held by a finalizer.
	finalizing bool
	// object marks output of Kubernetes, which needs a resource and has no key.
	object bool
	// deleted is from a Status, which has no namespace.
	deleted statusDetails
}

type entries []entry

func (found *entries) add(more ...entry) error {
	if len(*found)+len(more) > MaxItems {
		return tooManyItems()
	}
	*found = append(*found, more...)
	return nil
}

// item completes the entry with the fields that the caller gave.
func (e entry) item(given observer.Claim) (observer.Item, error) {
	if field := e.conflict(given); field != "" {
		return nil, tier.Invalidf(field, "does not fit the item at line %d of the input: leave it out", e.line)
	}
	if e.unwritten != "" && !acceptsEither(given.Expect) {
		return nil, badLine(e.line, "is "+e.unwritten+", so nothing was written")
	}
	c := e.Claim
	c.Expect = cmp.Or(given.Expect, c.Expect, e.defaultExpect)
	c.Key = cmp.Or(c.Key, given.Key)
	c.Resource = cmp.Or(c.Resource, given.Resource)
	c.Namespace = cmp.Or(c.Namespace, given.Namespace)
	c.Name = cmp.Or(c.Name, given.Name)
	c.UID = cmp.Or(c.UID, given.UID)
	if c.Name == "" && e.deleted.Name != "" {
		c.Deleted.Name, c.Deleted.UID = e.deleted.Name, e.deleted.UID
	}
	if e.object && c.Resource == "" {
		return nil, badField("resource", "is required, because the input does not say what kind of object was written")
	}
	if !e.mixed || c.Key != "" || c.Name != "" || acceptsEither(given.Expect) {
		return observer.Item{c}, nil
	}
	write, deletion := c, c
	write.Expect, deletion.Expect = observer.ExpectWrite, observer.ExpectDelete
	return observer.Item{write, deletion}, nil
}

// conflict names a given field that contradicts the entry.
func (e entry) conflict(given observer.Claim) string {
	differ := func(a, b string) bool { return a != "" && b != "" && a != b }
	switch {
	case differ(string(e.Expect), string(given.Expect)) && !acceptsEither(given.Expect):
		return "expect"
	case differ(e.Key, given.Key), e.object && given.Key != "":
		return "key"
	case differ(e.Resource, given.Resource) && !sameResource(e.Resource, given.Resource):
		return "resource"
	case differ(e.Namespace, given.Namespace):
		return "namespace"
	case differ(cmp.Or(e.Name, e.deleted.Name), given.Name), e.Key != "" && given.Name != "":
		return "name"
	case differ(cmp.Or(e.UID, e.deleted.UID), given.UID):
		return "uid"
	}
	return ""
}

// sameResource reports whether the caller's spelling is known, without a server, to mean the resource in the input.
func sameResource(printed, given string) bool {
	if a, ok := resource.Builtin(printed); ok {
		b, _ := resource.Builtin(given)
		return a.String() == b.String()
	}
	kind, group, _ := strings.Cut(strings.ToLower(printed), ".")
	name, givenGroup, _ := strings.Cut(strings.ToLower(given), ".")
	_, unversioned, _ := strings.Cut(group, ".")
	plural, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Kind: kind})
	sameGroup := givenGroup == "" || givenGroup == group || givenGroup == unversioned
	return sameGroup && (name == kind || name == plural.Resource)
}
