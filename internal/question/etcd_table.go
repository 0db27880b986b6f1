package question

import (
	"regexp"
	"strconv"
	"strings"
)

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
		if err := p.keep(0); err != nil {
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
	var bare bool
	transaction := n.has("Succeeded")
	for _, row := range n.children {
		switch row.key {
		case "Revision":
			headers++
			r.wrote = r.wrote || bare
			bare = headers > 1
			if bare && !transaction {
				err = row.invalid("has a second revision for one response")
			}
		case "Deleted":
			bare, err = false, r.addDeleted(row)
		case "Count", "Succeeded":
			bare = false
		case "Key":
			// A key that cannot be unquoted stays empty, and is refused at its revision.
			key, _ = strconv.Unquote(row.text)
		case "ModRevision":
			key, err = "", r.addKey(row, key, row.text)
		case "ClusterID", "MemberID", "RaftTerm", "CreateRevision", "Version", "Value", "Lease", "More",
			"PrevKey", "PrevCreateRevision", "PrevModRevision", "PrevVersion", "PrevValue", "PrevLease":
		default:
			err = row.invalid("is from some other etcd command: %s", wantKV)
		}
		if err != nil {
			return err
		}
	}
	if key != "" || !n.has("RaftTerm") {
		return n.invalid("is cut short: %s", wantKV)
	}
	r.wrote = r.wrote || bare
	return found.addResponse(r)
}
