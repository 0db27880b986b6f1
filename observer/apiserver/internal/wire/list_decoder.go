package wire

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"io"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/versioner"
)

// listDecoder reads a list as it arrives, which apimachinery's decoders cannot.
type listDecoder struct {
	each  func(Metadata)
	meta  metav1.ListMeta
	bytes int64
}

func (l *listDecoder) add(o *metav1.PartialObjectMetadata) error {
	version, err := versioner.Parse(o.ResourceVersion)
	if err != nil {
		return err
	}
	m := Metadata{
		Name: o.Name, Namespace: o.Namespace, UID: string(o.UID), Version: version, Generation: uint64(o.Generation),
		Created: o.CreationTimestamp.Time, Written: o.CreationTimestamp.Time,
	}
	if o.DeletionTimestamp != nil {
		m.Deleted = o.DeletionTimestamp.Time
	}
	for _, fields := range o.ManagedFields {
		if fields.Time != nil && fields.Time.After(m.Written) {
			m.Written = fields.Time.Time
		}
	}
	l.each(m)
	return nil
}

func (l *listDecoder) readJSON(from *bufio.Reader) error {
	d := json.NewDecoder(from)
	_, err := d.Token()
	for err == nil && d.More() {
		var field json.Token
		if field, err = d.Token(); err != nil {
			break
		}
		switch field {
		case "metadata":
			err = d.Decode(&l.meta)
		case "items":
			err = l.readJSONItems(d)
		default:
			err = d.Decode(new(json.RawMessage))
		}
	}
	if err == nil {
		_, err = d.Token() // A list that was cut short lacks its closing brace.
	}
	l.bytes = d.InputOffset()
	return err
}

func (l *listDecoder) readJSONItems(d *json.Decoder) error {
	if opening, err := d.Token(); err != nil || opening == nil {
		return err
	}
	for d.More() {
		var o metav1.PartialObjectMetadata
		if err := d.Decode(&o); err != nil {
			return err
		}
		if err := l.add(&o); err != nil {
			return err
		}
	}
	_, err := d.Token()
	return err
}

// The protobuf form is a prefix and a runtime.Unknown, one of whose fields holds the list.
const (
	protobufPrefix            = "k8s\x00"
	unknownRawField           = 2
	listMetaField, itemsField = 1, 2
)

func (l *listDecoder) readProtobuf(from *bufio.Reader) error {
	_, err := from.Discard(len(protobufPrefix))
	for err == nil {
		var field, size uint64
		if field, size, err = nextField(from); err != nil {
			break
		} else if field == unknownRawField {
			l.bytes = int64(size)
			return l.readProtobufFields(&io.LimitedReader{R: from, N: l.bytes})
		}
		_, err = from.Discard(int(size))
	}
	return err
}

func (l *listDecoder) readProtobufFields(list *io.LimitedReader) error {
	var value []byte
	for from := bufio.NewReader(list); list.N > 0 || from.Buffered() > 0; {
		field, size, err := nextField(from)
		if err != nil || size > maxReply {
			return cause.ListBroke
		}
		value = slices.Grow(value[:0], int(size))[:size]
		switch _, err = io.ReadFull(from, value); {
		case err != nil:
		case field == listMetaField:
			err = l.meta.Unmarshal(value)
		case field == itemsField:
			var o metav1.PartialObjectMetadata
			if err = o.Unmarshal(value); err == nil {
				err = l.add(&o)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// nextField reads the number and the size of a field. All those of a list and its envelope have a size.
func nextField(from io.ByteReader) (field, size uint64, _ error) {
	const typeBits, sized = 3, 2
	tag, err := binary.ReadUvarint(from)
	if err != nil || tag%(1<<typeBits) != sized {
		return 0, 0, cause.ListBroke
	}
	size, err = binary.ReadUvarint(from)
	return tag >> typeBits, size, err
}
