package input

import (
	"cmp"
	"encoding/base64"
	"strconv"
	"strings"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

// response is what one answer of etcd shows, its nested answers included.
type response struct {
	line      int
	clusterID uint64
	revision  versioner.Version
	// wrote is set inside a transaction only: on its own, a put looks like a request that changed nothing.
	wrote, deleted bool
	// failed marks a transaction whose comparison was false. notPut marks what shows itself to be no plain put.
	failed, notPut bool
	keys           []entry
}

func (r *response) addKey(at value, key, modRevision string) error {
	version, err := versioner.Parse(modRevision)
	if err != nil || key == "" {
		return at.invalid("is not a key with its mod_revision")
	}
	e := entry{line: at.line}
	e.Claim = observer.Claim{Version: version, Expect: observer.ExpectWrite, Key: key, ClusterID: r.clusterID}
	e.compact = compactLine{Header: r.header(), KVs: []compactKey{{Key: []byte(key), ModRevision: version.String()}}}
	r.keys = append(r.keys, e)
	return nil
}

func (r *response) header() compactHeader {
	return compactHeader{ClusterID: r.clusterID, Revision: r.revision.String()}
}

func (r *response) addDeleted(count value) error {
	n, err := strconv.ParseUint(count.text(), 10, 64)
	if err != nil {
		return count.invalid("has a count of deleted keys that is not a whole number")
	}
	r.deleted, r.notPut = r.deleted || n > 0, true
	return nil
}

// addResponse adds the write of r or, if it shows none, the keys that it read.
// What a writing transaction read is no newer than its write.
func (found *entries) addResponse(r response) error {
	e := entry{line: r.line, defaultExpect: observer.ExpectAny, compact: compactLine{Header: r.header()}}
	e.Version, e.ClusterID = r.revision, r.clusterID
	if r.wrote {
		e.compact.Put = &struct{}{}
	}
	if r.deleted {
		e.compact.Deleted = 1
	}
	switch {
	case r.wrote && r.deleted:
		e.mixed = true
	case r.wrote:
		e.Expect = observer.ExpectWrite
	case r.deleted:
		e.Expect = observer.ExpectDelete
	case r.failed:
		e.unwritten = "a transaction whose comparison failed"
	case r.notPut && len(r.keys) == 0:
		e.unwritten = "an answer that shows no key and no change"
	}
	if r.wrote || r.deleted || len(r.keys) == 0 {
		return found.add(e)
	}
	for i := range r.keys {
		r.keys[i].unwritten = e.unwritten
	}
	return found.add(r.keys...)
}

func newResponse(at value, clusterID string, base int, revision string) (response, error) {
	id, err := strconv.ParseUint(cmp.Or(clusterID, "0"), base, 64)
	if err != nil {
		return response{}, at.invalid("has a cluster id that is not a whole number: " +
			"give etcdctl's output as it is, since tools such as jq round large numbers")
	}
	version, err := versioner.Parse(revision)
	if err != nil {
		return response{}, at.invalid("has no revision in its header: %s", wantKV)
	}
	return response{line: at.line, clusterID: id, revision: version}, nil
}

const wantKV = "want the output of etcdctl put, del, get or txn"

// readEtcd reads one response, from etcdctl or the JSON gateway.
func (found *entries) readEtcd(v value) error {
	header, err := v.get("header").open()
	if err := cmp.Or(err, header.refuseRepeats()); err != nil {
		return err
	}
	clusterID := cmp.Or(header.get("cluster_id").text(), header.get("clusterId").text())
	r, err := newResponse(v, clusterID, 10, header.get("revision").text())
	if err != nil {
		return err
	}
	if err := r.read(v); err != nil {
		return err
	}
	return found.addResponse(r)
}

// read parses a response, or one of the wrappers that a transaction puts around those in it.
func (r *response) read(v value) error {
	if !v.isMapping() {
		return v.invalid("is not a response: %s", wantKV)
	}
	v, err := v.open()
	if err := cmp.Or(err, v.refuseRepeats()); err != nil {
		return err
	}
	for _, child := range v.children {
		var err error
		// etcd's tools print names in snake_case, camelCase or PascalCase.
		switch strings.ToLower(strings.ReplaceAll(child.key, "_", "")) {
		case "header", "prevkv", "prevkvs":
		case "more", "count":
			r.notPut = true
		case "succeeded":
			r.notPut, r.failed = true, r.failed || child.text() != "true"
		case "deleted":
			err = r.addDeleted(child)
		case "kvs":
			err = child.each(r.readKey)
		case "responses":
			// JSON leaves out what is false.
			r.failed = r.failed || !v.has("succeeded")
			err = child.each(r.read)
		case "responseput":
			r.wrote = true
		case "response", "responserange", "responsedeleterange", "responsetxn":
			err = r.read(child)
		default:
			err = child.invalid("is from some other etcd command: %s", wantKV)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *response) readKey(kv value) error {
	if err := kv.refuseRepeats(); err != nil {
		return err
	}
	key, err := base64.StdEncoding.DecodeString(kv.get("key").text())
	if err != nil {
		return kv.invalid("has a key that is not in base64, as etcd prints it")
	}
	return r.addKey(kv, string(key), cmp.Or(kv.get("mod_revision").text(), kv.get("modRevision").text()))
}
