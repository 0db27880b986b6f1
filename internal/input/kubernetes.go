package input

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

// readKubernetes reads an object, a Status or a Table.
func (found *entries) readKubernetes(d document) error {
	if err := d.metadata.refuseRepeats(); err != nil {
		return err
	}
	switch {
	case d.Name != "":
		return found.readObject(d)
	case d.Kind == "Status":
		return found.readStatus(d.value)
	case d.Kind == "Table" && d.has("rows"):
		return d.get("rows").each(found.readRow)
	case d.Kind == "AdmissionReview":
		return d.invalid("is an AdmissionReview, which is made before the write: give what the write returned")
	case strings.HasPrefix(d.APIVersion, "audit.k8s.io/"):
		return d.invalid("is an entry of an audit log: give its responseObject")
	case d.metadata.has("generateName"):
		return d.invalid(noVersion)
	}
	return d.invalid("is not a stored object, since it has no metadata.name: want %s", inputForms)
}

const noVersion = "has no metadata.resourceVersion, so nothing was written: it looks like a dry run or a manifest. " +
	"Give what kubectl prints for the real write, with -o json, " +
	"or ask for the objects as they stand with check latest -f"

func (found *entries) readObject(d document) error {
	if d.ResourceVersion == "" {
		return d.invalid(noVersion)
	}
	version, err := versioner.Parse(string(d.ResourceVersion))
	if err != nil {
		return d.invalid("has a metadata.resourceVersion that is not a whole number above zero")
	}
	e := entry{line: d.line, object: true, finalizing: d.DeletionTimestamp != "", Claim: observer.Claim{
		Version: version, Printed: true, Resource: d.resource(), Namespace: d.Namespace, Name: d.Name, UID: d.UID,
	}}
	e.compact.typeMeta = d.typeMeta
	e.compact.Metadata = objectMeta{
		Name: d.Name, Namespace: d.Namespace, UID: d.UID, ResourceVersion: d.ResourceVersion,
	}
	if e.finalizing && len(d.Finalizers) == 0 {
		// It may be gone already, and its version that of the delete.
		e.mayBeDelete()
	}
	return found.add(e)
}

func (e *entry) mayBeDelete() {
	e.defaultExpect, e.compact.Metadata.DeletionTimestamp, e.finalizing = observer.ExpectAny, "set", false
}

func (found *entries) readRow(row value) error {
	if !row.get("object").isMapping() {
		return row.invalid("is a row of a Table without its objects: ask for it with includeObject=Object")
	}
	return eachItem(row.get("object"), typeMeta{}, found.readKubernetes)
}

type statusDetails struct {
	// Kind holds the plural.
	Kind  string `json:"kind,omitempty"`
	Group string `json:"group,omitempty"`
	Name  string `json:"name,omitempty"`
	UID   string `json:"uid,omitempty"`
}

// readStatus reads the answer to a delete, which has no version.
func (found *entries) readStatus(v value) error {
	if v.get("status").text() != "Success" {
		return v.invalid("is a Status that reports a failure, so nothing was written")
	}
	e := entry{line: v.line, object: true}
	details, err := v.get("details").open()
	if err := cmp.Or(err, details.refuseRepeats(), details.decode(&e.deleted)); err != nil {
		return err
	}
	e.Latest, e.Resource = true, e.deleted.Kind
	if e.deleted.Group != "" && e.Resource != "" {
		e.Resource += "." + e.deleted.Group
	}
	e.compact = compactLine{typeMeta: typeMeta{Kind: "Status"}, Status: "Success", Details: e.deleted}
	return found.add(e)
}

// isEvent reports whether v is an event of a watch.
func isEvent(v value) bool { return v.has("type") && v.has("object") && !v.has("metadata") }

func (found *entries) readEvent(v value) error {
	switch watch.EventType(v.get("type").text()) {
	case watch.Added, watch.Modified:
		return eachItem(v.get("object"), typeMeta{}, found.readKubernetes)
	case watch.Deleted:
		first := len(*found)
		err := eachItem(v.get("object"), typeMeta{}, found.readKubernetes)
		for i := first; i < len(*found); i++ {
			// A watch with a selector also calls it a delete when a write makes the object stop matching.
			(*found)[i].mayBeDelete()
		}
		return err
	case watch.Bookmark:
		return nil
	case watch.Error:
		return v.invalid("is an ERROR event: the watch failed, and may have missed writes; " +
			"watch again, or ask for latest")
	}
	return v.invalid("is a watch event of an unknown type: want ADDED, MODIFIED, DELETED or BOOKMARK")
}
