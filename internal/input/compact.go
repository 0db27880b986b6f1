package input

import (
	"encoding/json"

	"github.com/rvobserver/rvobserver/internal/core/applied"
)

// The keys of a compactLine that no object has.
const (
	originKey     = "rvobserverOrigin"
	valuesKey     = "rvobserverValues"
	crdsFolderKey = "rvobserverInCRDsFolder"
)

// compactLine is the least JSON that reads as one item. A service is sent these in place of the input, so that it
// gets no value, and it reads them as it does any other input.
type compactLine struct {
	typeMeta
	Metadata objectMeta `json:"metadata,omitzero"`
	Spec     spec       `json:"spec,omitzero"`

	Origin       string         `json:"rvobserverOrigin,omitempty"`
	Values       applied.Digest `json:"rvobserverValues,omitempty"`
	InCRDsFolder bool           `json:"rvobserverInCRDsFolder,omitempty"`

	// Of the Status of a delete.
	Status  string        `json:"status,omitempty"`
	Details statusDetails `json:"details,omitzero"`

	// Of an answer of etcd.
	Header  compactHeader `json:"header,omitzero"`
	KVs     []compactKey  `json:"kvs,omitempty"`
	Put     *struct{}     `json:"response_put,omitempty"`
	Deleted int           `json:"deleted,omitempty"`

	// version is a bare one, and then the whole line.
	version string
}

type compactHeader struct {
	ClusterID uint64 `json:"cluster_id"`
	Revision  string `json:"revision"`
}

type compactKey struct {
	Key         []byte `json:"key"`
	ModRevision string `json:"mod_revision"`
}

func (l compactLine) appendTo(lines []byte) []byte {
	if l.version != "" {
		return append(lines, l.version+"\n"...)
	}
	line, _ := json.Marshal(l) // None of its types can fail.
	return append(append(lines, line...), '\n')
}

func (d declared) compact() compactLine {
	return compactLine{
		typeMeta: d.typeMeta, Metadata: objectMeta{Name: d.name, Namespace: d.namespace}, Spec: d.spec,
		Origin: d.Origin, Values: d.Values, InCRDsFolder: d.InCRDsFolder,
	}
}
