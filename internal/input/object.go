package input

import (
	"cmp"
	"strings"
)

// identifyingKeys are those that an object, list, watch event or Helm release has once.
// Charts repeat others, and helm takes the last.
var identifyingKeys = []string{"apiVersion", "kind", "metadata", "items", "object", "manifest"}

type typeMeta struct {
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind,omitempty"`
}

// resource returns the type as a claim names it, or "" for one such as Table or Scale, which is not the stored type.
func (t typeMeta) resource() string {
	group, version, grouped := strings.Cut(t.APIVersion, "/")
	switch {
	case t.Kind == "", group == "meta.k8s.io", group == "autoscaling" && t.Kind == "Scale":
		return ""
	case t.APIVersion == "":
		return t.Kind
	case !grouped:
		return t.Kind + "." + t.APIVersion + "."
	}
	return t.Kind + "." + version + "." + group
}

type objectMeta struct {
	Name              string    `json:"name"`
	Namespace         string    `json:"namespace,omitempty"`
	UID               string    `json:"uid,omitempty"`
	ResourceVersion   number    `json:"resourceVersion,omitempty"`
	DeletionTimestamp string    `json:"deletionTimestamp,omitempty"`
	Finalizers        []skipped `json:"finalizers,omitempty"`
}

// number is the text of a number, with or without quotes.
type number string

func (n *number) UnmarshalJSON(data []byte) error {
	*n = number(value{json: data}.text())
	return nil
}

// document is an open value that is no list. Only a Kubernetes object has a type and metadata.
type document struct {
	value
	typeMeta
	objectMeta
	metadata value
}

// eachItem reads v or, if it is an array or a Kubernetes list, its items. Those of a typed list inherit its type.
func eachItem(v value, inherited typeMeta, read func(document) error) (err error) {
	if v, err = v.open(); err != nil {
		return err
	}
	if v.isArray() {
		return v.each(func(item value) error { return eachItem(item, inherited, read) })
	}
	d := document{value: v}
	d.APIVersion = cmp.Or(v.get("apiVersion").text(), inherited.APIVersion)
	d.Kind = cmp.Or(v.get("kind").text(), inherited.Kind)
	if d.metadata, err = v.get("metadata").open(); err != nil {
		return err
	}
	err = cmp.Or(v.refuseRepeats(identifyingKeys...), d.metadata.refuseRepeats("name", "namespace"),
		d.metadata.decode(&d.objectMeta))
	if err != nil {
		return err
	}

	// A stored object may have items too, and a kind such as AllowList.
	itemKind, namedList := strings.CutSuffix(d.Kind, "List")
	isList := v.has("items") && (d.Name == "" || namedList && d.ResourceVersion == "")
	switch {
	case isRelease(v) && v.has("kind"):
		return v.invalid("starts a Helm release and an object in one document: put --- between them")
	case !isList:
		return read(d)
	case v.has("apiVersion") && !namedList && !v.has("metadata"):
		// kubectl prints the kind after the items, and YAML has no closing bracket to miss.
		return v.invalid("starts a list whose end is missing: was the output cut short?")
	}
	var itemType typeMeta
	if itemKind != "" {
		itemType = typeMeta{d.APIVersion, itemKind}
	}
	return v.get("items").each(func(item value) error {
		if !item.isMapping() {
			return item.invalid("is an item of a list, and is not a stored object")
		}
		return eachItem(item, itemType, read)
	})
}
