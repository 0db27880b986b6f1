package question

import (
	"cmp"

	"github.com/rvobserver/rvobserver/observer"
)

// finding is what the input says about one item. An empty field of the claim is left open by the input.
type finding struct {
	observer.Claim
	at *node
	// usually is the expectation where neither the input nor the caller sets one.
	usually observer.Expect
	// mixed marks a transaction that wrote and deleted.
	mixed bool
	// object marks output of Kubernetes, which needs a resource and has no key.
	object bool
	// deletedName and deletedUID are from a Status. They lack the namespace that a claim would need.
	deletedName, deletedUID string
}

type findings []finding

func (found *findings) add(f finding) error {
	if len(*found) == MaxItems {
		return tooLarge{badInput("holds more than the limit of %d items: check it in parts, or ask for latest", MaxItems)}
	}
	*found = append(*found, f)
	return nil
}

// item completes the finding with the fields that the caller gave.
func (f finding) item(given observer.Claim) (observer.Item, error) {
	if field := f.conflict(given); field != "" {
		return nil, observer.Invalidf(field, "does not fit the item at line %d of the input: leave it out", f.at.line)
	}
	c := f.Claim
	c.Expect = cmp.Or(given.Expect, c.Expect, f.usually)
	c.Key = cmp.Or(c.Key, given.Key)
	c.Resource = cmp.Or(c.Resource, given.Resource)
	c.Namespace = cmp.Or(c.Namespace, given.Namespace)
	c.Name = cmp.Or(c.Name, given.Name)
	c.UID = cmp.Or(c.UID, given.UID)
	if f.object && c.Resource == "" {
		return nil, badField("resource", "is required, because the input does not say what kind of object was written")
	}
	if !f.mixed || c.Key != "" || c.Name != "" || lenient(given.Expect) {
		return observer.Item{c}, nil
	}
	write, deletion := c, c
	write.Expect, deletion.Expect = observer.ExpectWrite, observer.ExpectDelete
	return observer.Item{write, deletion}, nil
}

// conflict names a given field that contradicts the finding.
func (f finding) conflict(given observer.Claim) string {
	differ := func(a, b string) bool { return a != "" && b != "" && a != b }
	switch {
	case differ(string(f.Expect), string(given.Expect)) && !lenient(given.Expect):
		return "expect"
	case differ(f.Key, given.Key), f.object && given.Key != "":
		return "key"
	case differ(f.Resource, given.Resource) && !sameResource(f.Resource, given.Resource):
		return "resource"
	case differ(f.Namespace, given.Namespace):
		return "namespace"
	case differ(cmp.Or(f.Name, f.deletedName), given.Name), f.Key != "" && given.Name != "":
		return "name"
	case differ(cmp.Or(f.UID, f.deletedUID), given.UID):
		return "uid"
	}
	return ""
}
