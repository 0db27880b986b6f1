package wire

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
)

func TestAListThatIsCutShortIsAnError(t *testing.T) {
	written := metav1.Unix(200, 0)
	item := metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		Namespace: "shop", Name: "x", UID: "u", ResourceVersion: "7", Generation: 2,
		CreationTimestamp: metav1.Unix(100, 0), ManagedFields: []metav1.ManagedFieldsEntry{{}, {Time: &written}},
	}}
	want := Metadata{Namespace: "shop", Name: "x", UID: "u", Version: 7, Generation: 2}
	list := &metav1.PartialObjectMetadataList{
		ListMeta: metav1.ListMeta{ResourceVersion: "9"}, Items: []metav1.PartialObjectMetadata{item, item},
	}
	var asProtobuf bytes.Buffer
	asJSON, err := json.Marshal(list)
	if err = errors.Join(err, protobuf.NewSerializer(nil, nil).Encode(list, &asProtobuf)); err != nil {
		t.Fatal(err)
	}
	for name, form := range map[string]struct {
		reply []byte
		read  func(*listDecoder, *bufio.Reader) error
	}{
		"JSON": {asJSON, (*listDecoder).readJSON}, "protobuf": {asProtobuf.Bytes(), (*listDecoder).readProtobuf},
	} {
		for length := range len(form.reply) + 1 {
			var items int
			l := listDecoder{each: func(m Metadata) {
				if items++; m.Key() != want.Key() || m.Digest() != want.Digest() || !m.Written.Equal(written.Time) {
					t.Errorf("%s: got %+v", name, m)
				}
			}}
			err := form.read(&l, bufio.NewReader(bytes.NewReader(form.reply[:length])))
			if err == nil && (items != 2 || l.meta.ResourceVersion != "9") || err != nil && length == len(form.reply) {
				t.Errorf("%s: %d of %d bytes gave %d items and %v", name, length, len(form.reply), items, err)
			}
		}
	}
}
