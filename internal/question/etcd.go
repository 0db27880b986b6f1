package question

import (
	"cmp"
	"encoding/base64"
	"strconv"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

// response is what one answer of etcd shows, its nested answers included.
type response struct {
	at        *node
	clusterID uint64
	revision  versioner.Version
	// wrote is set inside a transaction only: on its own, a put looks like a request that changed nothing.
	wrote, deleted bool
	keys           []finding
}

func (r *response) addKey(at *node, key, modRevision string) error {
	version, err := versioner.Parse(modRevision)
	if err != nil || key == "" {
		return at.invalid("is not a key with its mod_revision")
	}
	r.keys = append(r.keys, finding{at: at, Claim: observer.Claim{
		Version: version, Expect: observer.ExpectWrite, Key: key, ClusterID: r.clusterID,
	}})
	return nil
}

func (r *response) addDeleted(count *node) error {
	n, err := strconv.ParseUint(count.text, 10, 64)
	if err != nil {
		return count.invalid("has a count of deleted keys that is not a whole number")
	}
	r.deleted = r.deleted || n > 0
	return nil
}

// addResponse adds the write of r or, if it shows none, the keys that it read.
// What a writing transaction read is no newer than its write.
func (found *findings) addResponse(r response) error {
	f := finding{at: r.at, usually: observer.ExpectAny, Claim: observer.Claim{Version: r.revision, ClusterID: r.clusterID}}
	switch {
	case r.wrote && r.deleted:
		f.mixed = true
	case r.wrote:
		f.Expect = observer.ExpectWrite
	case r.deleted:
		f.Expect = observer.ExpectDelete
	case len(r.keys) > 0:
		for _, key := range r.keys {
			if err := found.add(key); err != nil {
				return err
			}
		}
		return nil
	}
	return found.add(f)
}

func newResponse(at *node, clusterID string, base int, revision string) (response, error) {
	id, err := strconv.ParseUint(cmp.Or(clusterID, "0"), base, 64)
	if err != nil {
		return response{}, at.invalid("has a cluster id that is not a whole number: give etcdctl's output as it is, since tools such as jq round large numbers")
	}
	version, err := versioner.Parse(revision)
	if err != nil {
		return response{}, at.invalid("has no revision in its header: %s", wantKV)
	}
	return response{at: at, clusterID: id, revision: version}, nil
}

const wantKV = "want the output of etcdctl put, del, get or txn"

// readEtcd reads one response, from etcdctl or the JSON gateway.
func (found *findings) readEtcd(n *node) error {
	header := n.get("header")
	if err := header.unambiguous(); err != nil {
		return err
	}
	r, err := newResponse(n, cmp.Or(header.textOf("cluster_id"), header.textOf("clusterId")), 10, header.textOf("revision"))
	if err != nil {
		return err
	}
	if err := r.read(n); err != nil {
		return err
	}
	return found.addResponse(r)
}

// read takes in a response, or one of the wrappers that a transaction puts around those in it.
func (r *response) read(n *node) error {
	if n.shape != mapping {
		return n.invalid("is not a response: %s", wantKV)
	}
	if err := n.unambiguous(); err != nil {
		return err
	}
	for _, child := range n.children {
		var err error
		switch fold(child.key) {
		case "header", "more", "count", "succeeded", "prevkv", "prevkvs":
		case "deleted":
			err = r.addDeleted(child)
		case "kvs":
			err = child.each(r.readKey)
		case "responses":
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

func (r *response) readKey(kv *node) error {
	if err := kv.unambiguous(); err != nil {
		return err
	}
	key, err := base64.StdEncoding.DecodeString(kv.textOf("key"))
	if err != nil {
		return kv.invalid("has a key that is not in base64, as etcd prints it")
	}
	return r.addKey(kv, string(key), cmp.Or(kv.textOf("mod_revision"), kv.textOf("modRevision")))
}
