package input

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

type typeMeta struct{ apiVersion, kind string }

// resource returns the type as a claim names it, or "" for one such as Table or Scale, which is not the stored type.
func (t typeMeta) resource() string {
	group, version, grouped := strings.Cut(t.apiVersion, "/")
	switch {
	case t.kind == "", group == "meta.k8s.io", group == "autoscaling" && t.kind == "Scale":
		return ""
	case t.apiVersion == "":
		return t.kind
	case !grouped:
		return t.kind + "." + t.apiVersion + "."
	}
	return t.kind + "." + version + "." + group
}

// readKubernetes reads an object, a list or a Status. The items of a typed list inherit its type.
func (found *findings) readKubernetes(n *node, inherited typeMeta) error {
	metadata := n.get("metadata")
	if err := cmp.Or(n.checkUniqueKeys(), metadata.checkUniqueKeys()); err != nil {
		return err
	}
	t := typeMeta{cmp.Or(n.textOf("apiVersion"), inherited.apiVersion), cmp.Or(n.textOf("kind"), inherited.kind)}
	switch {
	case metadata.textOf("name") != "":
		return found.readObject(n, t)
	case t.kind == "Status":
		return found.readStatus(n)
	case isCutList(n):
		return n.invalid(cutList)
	case n.has("items"):
		return found.readList(n.get("items"), t)
	case t.kind == "Table" && n.has("rows"):
		return n.get("rows").each(found.readRow)
	case t.kind == "AdmissionReview":
		return n.invalid("is an AdmissionReview, which is made before the write: give what the write returned")
	case strings.HasPrefix(t.apiVersion, "audit.k8s.io/"):
		return n.invalid("is an entry of an audit log: give its responseObject")
	case metadata.has("generateName"):
		return n.invalid(noVersion)
	}
	return n.invalid("is not a stored object, since it has no metadata.name: want %s", inputForms)
}

const noVersion = "has no metadata.resourceVersion, so nothing was written: it looks like a dry run or a manifest. " +
	"Give what kubectl prints for the real write, with -o json, or ask for the objects as they stand with check latest -f"

func (found *findings) readObject(n *node, t typeMeta) error {
	metadata := n.get("metadata")
	text := metadata.textOf("resourceVersion")
	if text == "" {
		return n.invalid(noVersion)
	}
	version, err := versioner.Parse(text)
	if err != nil {
		return n.invalid("has a metadata.resourceVersion that is not a whole number above zero")
	}
	f := finding{at: n, object: true, Claim: observer.Claim{
		Version: version, Printed: true, Resource: t.resource(),
		Namespace: metadata.textOf("namespace"), Name: metadata.textOf("name"), UID: metadata.textOf("uid"),
	}}
	f.compact = compactLine{APIVersion: t.apiVersion, Kind: t.kind}
	f.compact.Metadata = compactMetadata{Name: f.Name, Namespace: f.Namespace, UID: f.UID, ResourceVersion: version.String()}
	f.finalizing = metadata.textOf("deletionTimestamp") != ""
	if f.finalizing && len(metadata.get("finalizers").elements()) == 0 {
		// It may be gone already, and its version that of the delete.
		f.mayBeDelete()
	}
	return found.add(f)
}

func (f *finding) mayBeDelete() {
	f.defaultExpect, f.compact.Metadata.DeletionTimestamp, f.finalizing = observer.ExpectAny, "set", false
}

// isCutList reports whether n is a List that lacks its kind, which kubectl prints after the items. YAML has no
// closing bracket to miss.
func isCutList(n *node) bool {
	return n.has("items") && n.has("apiVersion") && !strings.HasSuffix(n.textOf("kind"), "List") && !n.has("metadata")
}

const cutList = "starts a list whose end is missing: was the output cut short?"

func (found *findings) readList(items *node, t typeMeta) error {
	if !items.isList() {
		return items.invalid("has items that are not a list")
	}
	t.kind = strings.TrimSuffix(t.kind, "List")
	if t.kind == "" {
		t = typeMeta{}
	}
	return items.each(func(item *node) error { return found.readKubernetes(item, t) })
}

func (found *findings) readRow(row *node) error {
	if !row.get("object").has("metadata") {
		return row.invalid("is a row of a Table without its objects: ask for it with includeObject=Object")
	}
	return found.readKubernetes(row.get("object"), typeMeta{})
}

// readStatus reads the answer to a delete, which has no version.
func (found *findings) readStatus(n *node) error {
	if n.textOf("status") != "Success" {
		return n.invalid("is a Status that reports a failure, so nothing was written")
	}
	details := n.get("details")
	if err := details.checkUniqueKeys(); err != nil {
		return err
	}
	f := finding{at: n, object: true, deletedName: details.textOf("name"), deletedUID: details.textOf("uid")}
	// In a Status, "kind" holds the plural.
	f.Latest, f.Resource = true, details.textOf("kind")
	if group := details.textOf("group"); group != "" && f.Resource != "" {
		f.Resource += "." + group
	}
	f.compact = compactLine{Kind: "Status", Status: "Success", Details: compactDetails{Kind: f.Resource, Name: f.deletedName, UID: f.deletedUID}}
	return found.add(f)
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
	return (name == kind || name == plural.Resource) && (givenGroup == "" || givenGroup == group || givenGroup == unversioned)
}
