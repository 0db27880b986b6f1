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
	APIVersion string          `json:"apiVersion,omitempty"`
	Kind       string          `json:"kind,omitempty"`
	Metadata   compactMetadata `json:"metadata,omitzero"`
	Spec       struct {
		Names    crdNames     `json:"names,omitzero"`
		Versions []crdVersion `json:"versions,omitempty"`
		TTL      *int         `json:"ttlSecondsAfterFinished,omitempty"`
	} `json:"spec,omitzero"`

	Origin       string         `json:"rvobserverOrigin,omitempty"`
	Values       applied.Digest `json:"rvobserverValues,omitempty"`
	InCRDsFolder bool           `json:"rvobserverInCRDsFolder,omitempty"`

	// Of the Status of a delete.
	Status  string         `json:"status,omitempty"`
	Details compactDetails `json:"details,omitzero"`

	// Of an answer of etcd.
	Header  compactHeader `json:"header,omitzero"`
	KVs     []compactKey  `json:"kvs,omitempty"`
	Put     *struct{}     `json:"response_put,omitempty"`
	Deleted int           `json:"deleted,omitempty"`

	// version is a bare one, and then the whole line.
	version string
}

type compactMetadata struct {
	Name              string `json:"name"`
	Namespace         string `json:"namespace,omitempty"`
	UID               string `json:"uid,omitempty"`
	ResourceVersion   string `json:"resourceVersion,omitempty"`
	DeletionTimestamp string `json:"deletionTimestamp,omitempty"`
}

type compactDetails struct {
	Kind string `json:"kind,omitempty"`
	Name string `json:"name,omitempty"`
	UID  string `json:"uid,omitempty"`
}

type compactHeader struct {
	ClusterID uint64 `json:"cluster_id"`
	Revision  string `json:"revision"`
}

type compactKey struct {
	Key         []byte `json:"key"`
	ModRevision string `json:"mod_revision"`
}

type crdVersion struct {
	Name   string `json:"name"`
	Served bool   `json:"served"`
}

func (l compactLine) appendTo(lines []byte) []byte {
	if l.version != "" {
		return append(lines, l.version+"\n"...)
	}
	line, _ := json.Marshal(l) // None of its types can fail.
	return append(append(lines, line...), '\n')
}

func (d declared) compact() compactLine {
	l := compactLine{APIVersion: d.apiVersion, Kind: d.kind, Origin: d.Origin, Values: d.Values, InCRDsFolder: d.InCRDsFolder}
	l.Metadata.Name, l.Metadata.Namespace, l.Spec.Names = d.name, d.namespace, d.names
	for _, name := range d.Versions {
		l.Spec.Versions = append(l.Spec.Versions, crdVersion{Name: name, Served: true})
	}
	if d.Expires {
		l.Spec.TTL = new(0)
	}
	return l
}
