package input

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
)

// tableStart begins the answer of etcdctl -w fields.
const tableStart = `"ClusterID" : `

var tableRow = regexp.MustCompile(`^\s*"([A-Za-z]+)" : (.*)`)

func (v value) isTable() bool { return bytes.HasPrefix(v.json, []byte(tableStart)) }

// openTable is open for the rows of one response. A header with a cluster id
// starts the next; those inside a transaction have none.
func (v value) openTable() (value, error) {
	end, line := 0, v.line
	for match := tableRow.FindSubmatch(v.json); match != nil; match = tableRow.FindSubmatch(v.json[end:]) {
		line += countLines(match[0])
		row := value{key: string(match[1]), line: line, json: bytes.TrimSpace(match[2])}
		if row.key == "ClusterID" && row.text() != "0" && end > 0 {
			break
		}
		if len(v.children) == maxChildren {
			return v, tooManyItems()
		}
		v.children, end = append(v.children, row), end+len(match[0])
	}
	v.json = v.json[:end]
	return v, nil
}

func (found *entries) readTable(v value) error {
	// The headers inside a transaction repeat the keys of the first.
	header := value{children: v.children[:min(len(v.children), 4)]}
	// With --hex, ids are hexadecimal and have no prefix.
	base, clusterID := 10, header.get("ClusterID").text()
	if strings.ContainsAny(clusterID+header.get("MemberID").text(), "abcdef") {
		base = 16
	}
	r, err := newResponse(v, clusterID, base, header.get("Revision").text())
	if err != nil {
		return err
	}
	// The answer to a put inside a transaction is a header that neither a count nor a nested transaction follows.
	var key string
	var headers int
	var maybePut, amongKeys bool
	transaction := v.has("Succeeded")
	for _, row := range v.children {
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
			r.failed = r.failed || row.text() == "false"
		case "Key":
			amongKeys = true
			// A key that cannot be unquoted stays empty, and is refused at its revision.
			key, _ = strconv.Unquote(string(row.json))
		case "ModRevision":
			err = r.addKey(row, key, row.text())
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
	if amongKeys || !v.has("RaftTerm") {
		return v.invalid("is cut short: %s", wantKV)
	}
	r.wrote = r.wrote || maybePut
	return found.addResponse(r)
}
