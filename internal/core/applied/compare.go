package applied

import (
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Annotation is where kubectl apply keeps the manifest that it was last given.
const Annotation = "kubectl.kubernetes.io/last-applied-configuration"

// The paths at which a printed object differs from its manifest by nature.
var (
	versionPath    = path{}.to("metadata", "resourceVersion").key()
	annotationPath = path{}.to("metadata", "annotations", Annotation).key()
)

// Differs reports whether lastApplied, the text of an object's Annotation, is another manifest than d.
// Only then is the whole object worth reading, for Lacks.
func (d Digest) Differs(lastApplied string) bool { return len(d.changesFrom(lastApplied)) > 0 }

// change is a path at which a manifest differs from the one that was last applied.
type change struct {
	path, was uint32
	removed   bool
}

func (d Digest) changesFrom(lastApplied string) (changes []change) {
	if len(d) == 0 {
		return nil // Only the object's name was given.
	}
	old, paths := Digest{}, map[uint32]path{}
	err := walk([]byte(lastApplied), func(at path, value uint32) {
		old[at.key()] += value
		paths[at.key()] = at
	})
	if err != nil {
		return nil // kubectl apply has left no record.
	}
	for path, value := range d {
		if was, had := old[path]; !had || was != value {
			changes = append(changes, change{path, was, false})
		}
	}
	for path, was := range old {
		if _, has := d[path]; !has && !mayBeATools(paths[path], old) {
			changes = append(changes, change{path, was, true})
		}
	}
	return slices.DeleteFunc(changes, func(c change) bool { return c.path == versionPath || c.path == annotationPath })
}

// mayBeATools is true of what deploy tools add to a manifest before they apply it: labels and
// annotations and, as kustomize does, the object's own labels in its selectors.
func mayBeATools(at path, applied Digest) bool {
	if at.within == "selector" || at.within == "matchLabels" {
		return applied[path{}.to("metadata", "labels", at.last).key()] == applied[at.key()]
	}
	return at.within != ""
}

// Lacks reports whether a stored object, in JSON, shows that another manifest was applied last, and lacks a
// change that d makes to that one. Values that both manifests share may have been changed since, as by kubectl scale.
func (d Digest) Lacks(stored []byte) (bool, error) {
	var object metav1.PartialObjectMetadata
	if err := json.Unmarshal(stored, &object); err != nil {
		return false, err
	}
	live, err := Of(stored)
	if err != nil {
		return false, err
	}
	// A printed object has the server's values too, which go on changing.
	movedOn := d[versionPath] != 0 && d[versionPath] != live[versionPath] && d[annotationPath] == live[annotationPath]
	outdated := movedOn || writtenSinceApply(object.ManagedFields)
	return slices.ContainsFunc(d.changesFrom(object.Annotations[Annotation]), func(c change) bool {
		now, has := live[c.path]
		switch {
		case c.removed:
			return !outdated && has && now == c.was
		case outdated:
			// The server may have respelled the new value, or somebody changed it again. Only the old one is evidence.
			return now != d[c.path] && now == c.was
		}
		return !has || now != d[c.path]
	}), nil
}

// writtenSinceApply reports whether a tool such as Helm, which leaves the annotation as it is, may have applied a later manifest.
func writtenSinceApply(writers []metav1.ManagedFieldsEntry) bool {
	i := slices.IndexFunc(writers, func(w metav1.ManagedFieldsEntry) bool { return w.Manager == "kubectl-client-side-apply" })
	return slices.ContainsFunc(writers, func(w metav1.ManagedFieldsEntry) bool {
		// kubectl's other commands, such as label and rollout, either take no manifest or record it.
		byKubectl := strings.HasPrefix(w.Manager, "kubectl-")
		return !byKubectl && w.Subresource == "" && (i < 0 || !w.Time.Before(writers[i].Time))
	})
}
