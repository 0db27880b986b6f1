package input

import (
	"cmp"
	"encoding/base64"
	"regexp"
	"strconv"
	"strings"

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
	// failed marks a transaction whose comparison was false. notPut marks what shows itself to be no plain put.
	failed, notPut bool
	keys           []finding
}

func (r *response) addKey(at *node, key, modRevision string) error {
	version, err := versioner.Parse(modRevision)
	if err != nil || key == "" {
		return at.invalid("is not a key with its mod_revision")
	}
	f := finding{at: at, Claim: observer.Claim{Version: version, Expect: observer.ExpectWrite, Key: key, ClusterID: r.clusterID}}
	f.compact = compactLine{Header: r.header(), KVs: []compactKey{{Key: []byte(key), ModRevision: version.String()}}}
	r.keys = append(r.keys, f)
	return nil
}

func (r *response) header() compactHeader {
	return compactHeader{ClusterID: r.clusterID, Revision: r.revision.String()}
}

func (r *response) addDeleted(count *node) error {
	n, err := strconv.ParseUint(count.text, 10, 64)
	if err != nil {
		return count.invalid("has a count of deleted keys that is not a whole number")
	}
	r.deleted, r.notPut = r.deleted || n > 0, true
	return nil
}

// addResponse adds the write of r or, if it shows none, the keys that it read.
// What a writing transaction read is no newer than its write.
func (found *findings) addResponse(r response) error {
	f := finding{at: r.at, defaultExpect: observer.ExpectAny, Claim: observer.Claim{Version: r.revision, ClusterID: r.clusterID}}
	f.compact = compactLine{Header: r.header()}
	if r.wrote {
		f.compact.Put = &struct{}{}
	}
	if r.deleted {
		f.compact.Deleted = 1
	}
	switch {
	case r.wrote && r.deleted:
		f.mixed = true
	case r.wrote:
		f.Expect = observer.ExpectWrite
	case r.deleted:
		f.Expect = observer.ExpectDelete
	case r.failed:
		f.unwritten = "a transaction whose comparison failed"
	case r.notPut && len(r.keys) == 0:
		f.unwritten = "an answer that shows no key and no change"
	}
	if r.wrote || r.deleted || len(r.keys) == 0 {
		return found.add(f)
	}
	for i := range r.keys {
		r.keys[i].unwritten = f.unwritten
	}
	return found.add(r.keys...)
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
	if err := header.checkUniqueKeys(); err != nil {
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

// read parses a response, or one of the wrappers that a transaction puts around those in it.
func (r *response) read(n *node) error {
	if n.shape != mapping {
		return n.invalid("is not a response: %s", wantKV)
	}
	if err := n.checkUniqueKeys(); err != nil {
		return err
	}
	for _, child := range n.children {
		var err error
		// etcd's tools print names in snake_case, camelCase or PascalCase.
		switch strings.ToLower(strings.ReplaceAll(child.key, "_", "")) {
		case "header", "prevkv", "prevkvs":
		case "more", "count":
			r.notPut = true
		case "succeeded":
			r.notPut, r.failed = true, r.failed || child.text != "true"
		case "deleted":
			err = r.addDeleted(child)
		case "kvs":
			err = child.each(r.readKey)
		case "responses":
			// JSON leaves out what is false.
			r.failed = r.failed || !n.has("succeeded")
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
	if err := kv.checkUniqueKeys(); err != nil {
		return err
	}
	key, err := base64.StdEncoding.DecodeString(kv.textOf("key"))
	if err != nil {
		return kv.invalid("has a key that is not in base64, as etcd prints it")
	}
	return r.addKey(kv, string(key), cmp.Or(kv.textOf("mod_revision"), kv.textOf("modRevision")))
}

// tableLine is a line of etcdctl -w fields.
var tableLine = regexp.MustCompile(`^"([A-Za-z]+)" : `)

// table reads the lines of etcdctl -w fields for one response. A header
// with a cluster id starts the next; those inside a transaction have none.
func (p *parser) table() (*node, error) {
	n := &node{shape: table, line: p.line}
	for {
		line, _, _ := strings.Cut(p.rest, "\n")
		match := tableLine.FindStringSubmatch(line)
		if match == nil {
			return n, nil
		}
		row := &node{key: match[1], text: strings.TrimSpace(line[len(match[0]):]), line: p.line}
		if row.key == "ClusterID" && row.text != "0" && len(n.children) > 0 {
			return n, nil
		}
		if err := p.countNode(0); err != nil {
			return nil, err
		}
		n.children = append(n.children, row)
		p.advance(len(line))
		p.skipSpace()
	}
}

func (found *findings) readTable(n *node) error {
	// With --hex, ids are hexadecimal and have no prefix.
	base, clusterID := 10, n.textOf("ClusterID")
	if strings.ContainsAny(clusterID+n.textOf("MemberID"), "abcdef") {
		base = 16
	}
	r, err := newResponse(n, clusterID, base, n.textOf("Revision"))
	if err != nil {
		return err
	}
	// The answer to a put inside a transaction is a header that neither a count nor a nested transaction follows.
	var key string
	var headers int
	var maybePut, amongKeys bool
	transaction := n.has("Succeeded")
	for _, row := range n.children {
		switch row.key {
		case "Revision":
			headers++
			r.wrote = r.wrote || maybePut
			maybePut = headers > 1
			if maybePut && !transaction {
				err = row.invalid("has a second revision for one response")
			}
		case "Deleted":
			maybePut = false
			err = r.addDeleted(row)
		case "Count", "Succeeded":
			maybePut, amongKeys, r.notPut = false, false, true
			r.failed = r.failed || row.text == "false"
		case "Key":
			amongKeys = true
			// A key that cannot be unquoted stays empty, and is refused at its revision.
			key, _ = strconv.Unquote(row.text)
		case "ModRevision":
			err = r.addKey(row, key, row.text)
			key = ""
		case "ClusterID", "MemberID", "RaftTerm", "CreateRevision", "Version", "Value", "Lease", "More",
			"PrevKey", "PrevCreateRevision", "PrevModRevision", "PrevVersion", "PrevValue", "PrevLease":
		default:
			err = row.invalid("is from some other etcd command: %s", wantKV)
		}
		if err != nil {
			return err
		}
	}
	if amongKeys || !n.has("RaftTerm") {
		return n.invalid("is cut short: %s", wantKV)
	}
	r.wrote = r.wrote || maybePut
	return found.addResponse(r)
}
