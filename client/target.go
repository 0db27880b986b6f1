package client

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/rest"

	"github.com/rvobserver/rvobserver/versioner"
)

// target is what a request writes to.
type target struct {
	scope
	// versioned says that the response should be the object at the version of the write.
	// That of a delete may have no version, or one from before it.
	versioned bool
	// deletes says that the response should name what was deleted.
	deletes bool
	// deletesMany says that the request deletes many objects, and may fail after some.
	deletesMany bool
	// review says that the resource is named like those that store nothing.
	review bool
}

func hostPath(config *rest.Config) string {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return "" // no client can be made of this config
	}
	return strings.TrimRight(server.Path, "/")
}

var (
	// apiPath leaves out a prefix that a proxy, or another wrapper of the transport, has added.
	apiPath      = regexp.MustCompile(`/apis?/.*`)
	requestInfos = apirequest.RequestInfoFactory{
		APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api"),
	}
	writeMethods = []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}
	// A write to the object or to these subresources is answered with the object.
	versionedSubresources = []string{"", "status", "scale", "approval", "finalize", "ephemeralcontainers", "resize"}
	unstoredSubresources  = []string{"token", "exec", "attach", "portforward", "proxy"}
)

// targetOf reports whether a request could store something that Wait should cover, and where.
func targetOf(request *http.Request, prefix string) (t target, isWrite bool) {
	if !slices.Contains(writeMethods, request.Method) || isDryRun(request) {
		return t, false
	}
	path := apiPath.FindString(strings.TrimPrefix(request.URL.Path, prefix))
	info, err := requestInfos.NewRequestInfo(&http.Request{Method: request.Method, URL: &url.URL{Path: path}})
	if err != nil || info.Resource == "" {
		return t, false
	}
	t.scope = scope{resource: info.Resource, namespace: info.Namespace}
	t.deletesMany, t.review = info.Verb == "deletecollection", strings.HasSuffix(info.Resource, "reviews")
	t.deletes = request.Method == http.MethodDelete && info.Subresource == ""
	t.versioned = request.Method != http.MethodDelete && slices.Contains(versionedSubresources, info.Subresource)

	switch group := info.APIGroup; {
	case group == "authentication.k8s.io", group == "authorization.k8s.io",
		group == "coordination.k8s.io" && t.resource == "leases":
		return t, false
	case group != "":
		// Each served version of a custom resource has a cache of its own.
		t.resource += "." + info.APIVersion + "." + group
	case slices.Contains(unstoredSubresources, info.Subresource):
		return t, false
	case t.resource == "namespaces":
		t.namespace = "" // The library takes a namespace to be in itself.
	case t.resource == "bindings":
		t.resource, t.versioned = "pods", false
	}
	return t, true
}

// isDryRun looks where the server does: a delete's options are in its body, if it has one.
func isDryRun(request *http.Request) bool {
	if request.Method != http.MethodDelete || request.Body == nil || request.Body == http.NoBody {
		return slices.Contains(request.URL.Query()["dryRun"], metav1.DryRunAll)
	}
	if request.GetBody == nil {
		return false
	}
	body, err := request.GetBody()
	if err != nil {
		return false
	}
	defer body.Close()
	var options metav1.DeleteOptions
	return decode(readLimited(body), &options) && slices.Contains(options.DryRun, metav1.DryRunAll)
}

// refusedBy reports whether this status shows that nothing was stored.
func (t target) refusedBy(status int) bool {
	switch status {
	case http.StatusBadRequest, http.StatusForbidden, http.StatusConflict,
		http.StatusGone, http.StatusUnprocessableEntity:
		return !t.deletesMany // One object may be refused after others have gone.
	}
	return status/100 == 3 || status/100 == 4
}

// outcomeOf reads the body of a successful response.
func (t target) outcomeOf(body []byte, encoding string) outcome {
	// Go's transport unpacks a body itself, unless the program asked for the compression.
	if encoding == "gzip" {
		unpacked, err := gzip.NewReader(bytes.NewReader(body))
		if err != nil {
			return outcome{}
		}
		body = readLimited(unpacked)
	}
	if t.deletes {
		return outcome{deletions: t.deletionsIn(body)}
	}
	var object metav1.PartialObjectMetadata
	if !decode(body, &object) {
		return outcome{}
	}
	version, err := versioner.Parse(object.ResourceVersion)
	switch {
	case t.review && object.ResourceVersion == "":
		return outcome{storedNothing: true}
	case err != nil || object.Name == "":
		return outcome{}
	}
	o := outcome{put: &put{object: objectOf(object), version: version}}
	if object.DeletionTimestamp != nil {
		// The update that removes the last finalizer is answered with the version from before the delete.
		o.deletions = []deletion{deletionOf(object)}
	}
	return o
}

// deletionsIn reads the answer to a delete: a list, a Status or the object.
func (t target) deletionsIn(body []byte) (all []deletion) {
	var list metav1.PartialObjectMetadataList
	var status metav1.Status
	var one metav1.PartialObjectMetadata
	switch {
	case t.deletesMany:
		if decode(body, &list) {
			for _, item := range list.Items {
				all = append(all, deletionOf(item))
			}
		}
	case decode(body, &status) && status.Details != nil:
		all = append(all, deletion{object: object{name: status.Details.Name, uid: string(status.Details.UID)}})
	case decode(body, &one):
		all = append(all, deletionOf(one))
	}
	return slices.DeleteFunc(all, func(d deletion) bool { return d.name == "" })
}

func objectOf(m metav1.PartialObjectMetadata) object {
	return object{namespace: m.Namespace, name: m.Name, uid: string(m.UID)}
}

func deletionOf(m metav1.PartialObjectMetadata) deletion {
	grace := m.DeletionGracePeriodSeconds
	return deletion{object: objectOf(m), final: grace != nil && *grace == 0 && len(m.Finalizers) == 0}
}

// decode reads JSON, or protobuf in Kubernetes's envelope.
func decode(body []byte, into interface{ Unmarshal([]byte) error }) bool {
	message, isProtobuf := bytes.CutPrefix(body, []byte("k8s\x00"))
	if !isProtobuf {
		return json.Unmarshal(body, into) == nil
	}
	// The first field of a Status is no ObjectMeta, though it would parse as one.
	var envelope runtime.Unknown
	_, wantsStatus := into.(*metav1.Status)
	return envelope.Unmarshal(message) == nil && (envelope.Kind == "Status") == wantsStatus &&
		into.Unmarshal(envelope.Raw) == nil
}

// readLimited returns all that r holds, or nil if it fails or holds more than maxBodyBytes.
func readLimited(r io.Reader) []byte {
	data, err := io.ReadAll(io.LimitReader(r, maxBodyBytes+1))
	if err != nil || len(data) > maxBodyBytes {
		return nil
	}
	return data
}
