package client

import (
	"bytes"
	"compress/gzip"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/rvobserver/rvobserver/versioner"
)

// outcomeOf reads the body of a successful response.
func (t target) outcomeOf(body []byte, encoding string) outcome {
	// Go's transport unpacks a body itself, unless the program asked for the compression.
	if encoding == "gzip" {
		unpacked, err := gzip.NewReader(bytes.NewReader(body))
		if err != nil {
			return outcome{}
		}
		body = readSome(unpacked)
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
	case object.DeletionTimestamp != nil:
		// The update that lets an object go is answered with the version from before the delete.
		return outcome{}
	}
	return outcome{written: written{name: object.Name, version: version}}
}

// decode reads JSON, or protobuf in Kubernetes's envelope.
func decode(body []byte, into interface{ Unmarshal([]byte) error }) bool {
	message, isProtobuf := bytes.CutPrefix(body, []byte("k8s\x00"))
	if !isProtobuf {
		return json.Unmarshal(body, into) == nil
	}
	// The first field of a Status is no ObjectMeta, though it would parse as one.
	var envelope runtime.Unknown
	return envelope.Unmarshal(message) == nil && envelope.Kind != "Status" && into.Unmarshal(envelope.Raw) == nil
}

// readSome returns all that r holds, or nil if it fails or holds more than maxBodyBytes.
func readSome(r io.Reader) []byte {
	data, err := io.ReadAll(io.LimitReader(r, maxBodyBytes+1))
	if err != nil || len(data) > maxBodyBytes {
		return nil
	}
	return data
}
