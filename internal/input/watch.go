package input

import "k8s.io/apimachinery/pkg/watch"

// isEvent reports whether n is an event of a Kubernetes watch.
func isEvent(n *node) bool { return n.has("type") && n.has("object") && !n.has("metadata") }

func (found *findings) readEvent(n *node) error {
	if err := n.checkUniqueKeys(); err != nil {
		return err
	}
	switch watch.EventType(n.textOf("type")) {
	case watch.Added, watch.Modified:
		return found.readKubernetes(n.get("object"), typeMeta{})
	case watch.Deleted:
		first := len(*found)
		err := found.readKubernetes(n.get("object"), typeMeta{})
		for i := first; i < len(*found); i++ {
			// A watch with a selector also calls it a delete when a write makes the object stop matching.
			(*found)[i].mayBeDelete()
		}
		return err
	case watch.Bookmark:
		return nil
	case watch.Error:
		return n.invalid("is an ERROR event: the watch failed, and may have missed writes; watch again, or ask for latest")
	}
	return n.invalid("is a watch event of an unknown type: want ADDED, MODIFIED, DELETED or BOOKMARK")
}
