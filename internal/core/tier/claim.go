package tier

import (
	"strings"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/applied"
	"github.com/rvobserver/rvobserver/versioner"
)

// Expect is what a claim says happened at its version. The zero value means ExpectWrite,
// which for Latest with a key or name is ExpectPresent.
type Expect string

// The things that can be expected at a version.
const (
	ExpectWrite   Expect = "write"   // an Add or Modify at exactly that version
	ExpectDelete  Expect = "delete"  // a delete there
	ExpectAny     Expect = "any"     // either
	ExpectReached Expect = "reached" // the member is at or past it, whatever happened there
	ExpectPresent Expect = "present" // with Latest, the key or object exists and is not being deleted

	// These are for package pipeline and the command. The service offers neither.
	ExpectAdmitted Expect = "admitted" // a dry run of a sample is accepted
	ExpectRejected Expect = "rejected" // a policy or webhook denies it
)

// Accepts reports whether an event of this type is what e expects.
func (e Expect) Accepts(t EventType) bool {
	switch e {
	case ExpectDelete:
		return t == Deleted
	case ExpectAny, ExpectReached:
		return true
	default:
		return t == Added || t == Modified
	}
}

// Claim is what the caller says was written.
type Claim struct {
	// Version is the version of the write. It is zero exactly when Latest is set.
	Version versioner.Version
	// Latest stands for everything committed before the question.
	Latest bool
	Expect Expect

	// Key is the etcd key that was written. It binds etcd only, and excludes Name.
	Key string
	// Resource is spelled as for kubectl: "cm", "ConfigMap", "deployments.apps".
	Resource string
	// Namespace, Name and UID identify the object. Name needs Resource; UID binds apiservers only.
	Namespace, Name, UID string

	// Printed says that Version was taken from a printed object, which may be from before
	// the write. If the object has changed since, its present state must be observed too.
	Printed bool
	// Deleted, with Latest and no Name, is an object of Resource that no replica may hold in any namespace.
	// That is all that the Status of a delete tells.
	Deleted struct{ Name, UID string }
	// ClusterID, when not zero, is the etcd cluster that Version came from.
	ClusterID uint64

	// Declared is set for an object of a manifest, or a sample.
	Declared *Declared

	// Resolved is what Resource turned out to mean. Backend.Resolve fills it in.
	Resolved Resource
	// ReadAt is when the Observer itself read the object at Version from etcd, if it has. Callers leave it zero.
	ReadAt time.Time
}

// Declared is what a manifest says of an object, beyond its name.
type Declared struct {
	// Origin is the file and line.
	Origin string
	// DefinedBy names the CRD of its kind, if that is in the same input.
	DefinedBy string
	// MayBeNew says that the replicas may have yet to list its kind.
	MayBeNew bool
	// Values is the digest of the manifest, and is empty for a bare name. Versions are those that a CRD marks as served.
	Values   applied.Digest
	Versions []string
	// InCRDsFolder marks a CRD of a chart's crds folder, which Helm may have been told to skip.
	InCRDsFolder bool
	// Expires marks a Job that is removed once it has run.
	Expires bool
	// Sample is the object as JSON, for ExpectAdmitted and ExpectRejected. Because is text that a rejection must hold.
	Sample  []byte
	Because string
}

// IsDryRun reports whether a sample is tried, and nothing was written.
func (e Expect) IsDryRun() bool { return e == ExpectAdmitted || e == ExpectRejected }

// Resource is one Kubernetes resource, by its canonical names.
type Resource struct {
	Group, Version, Plural string
	Namespaced             bool
	// Custom resources are stored under their group.
	Custom bool
}

// String returns "plural" or "plural.group"; it is empty for the zero Resource.
func (r Resource) String() string {
	if r.Group == "" {
		return r.Plural
	}
	return r.Plural + "." + r.Group
}

// VersionText returns the version as it was asked for: a number, or "latest".
func (c Claim) VersionText() string {
	switch {
	case c.Latest:
		return "latest"
	case c.Version == 0:
		return ""
	}
	return c.Version.String()
}

// Validate says why nothing could make the claim true, or is nil.
func (c Claim) Validate() error {
	switch c.Expect {
	case "", ExpectWrite, ExpectDelete, ExpectAny, ExpectReached, ExpectPresent:
	case ExpectAdmitted, ExpectRejected:
		if c.Declared == nil || len(c.Declared.Sample) == 0 || !c.Latest || c.Name == "" {
			return Invalidf("expect", "%s needs a sample: use package pipeline", c.Expect)
		}
	default:
		return Invalidf("expect", "%.40q is not one of write, delete, any, reached or present", c.Expect)
	}
	switch {
	case c.Latest && c.Version != 0:
		return Invalidf("resourceVersion", "give a number or latest, not both")
	case !c.Latest && c.Version < 1:
		return Invalidf("resourceVersion", "is required: a whole number from 2 up, or latest")
	case c.Version == 1 && c.Expect != ExpectReached:
		return Invalidf("resourceVersion", "no write has version 1: give a whole number from 2 up, or latest")
	case c.Key != "" && c.Name != "":
		return Invalidf("key", "cannot be combined with name: give the etcd key or the object, not both")
	case c.Name != "" && c.Resource == "":
		return Invalidf("name", "needs a resource, such as {resource=configmaps}")
	case c.Namespace != "" && c.Resource == "":
		return Invalidf("namespace", "needs a resource, such as {resource=configmaps}")
	case c.UID != "" && c.Name == "":
		return Invalidf("uid", "needs the object's resource and name")
	case c.Latest && c.Expect == ExpectDelete && c.Key == "" && c.Name == "":
		return Invalidf("expect", "delete with latest means that something is absent, so it needs a key or a name")
	case c.Expect == ExpectPresent && (!c.Latest || c.Key == "" && c.Name == ""):
		return Invalidf("expect", "present means that something exists now, so it needs the version latest, and a key or a name")
	case c.Deleted.UID != "" && (!c.Latest || c.Resource == "" || c.Name != "" || c.Deleted.Name == ""):
		return Invalidf("name", "a deleted object needs its name and resource, and the version latest")
	case c.Printed && (c.Name == "" || c.Latest):
		return Invalidf("name", "a printed object needs a name and a version")
	case len(c.Namespace)+len(c.Name)+len(c.Deleted.Name) > maxNameBytes:
		return Invalidf("name", "with its namespace, is longer than %d bytes", maxNameBytes)
	case !IsPathSegment(c.Namespace):
		return Invalidf("namespace", "%.80q is not a namespace: want a name such as default", c.Namespace)
	case !IsPathSegment(c.Name):
		return Invalidf("name", "%.80q is not an object's name: give the name alone, without / or %%", c.Name)
	}
	return nil
}

// maxNameBytes is far above any real name, and keeps a request within what a replica accepts.
const maxNameBytes = 16 << 10

// IsPathSegment holds for every name that Kubernetes accepts. Anything else
// could point a URL or a storage key at some other object.
func IsPathSegment(name string) bool {
	return name != "." && name != ".." && !strings.ContainsAny(name, "/%")
}
