package observer

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/rvobserver/rvobserver/internal/core/quorum"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// Quorum is how many of a tier's voters must have the write: All, Majority, or
// a count from 1 up. The zero value is "not set", and counts as All.
type Quorum int

// The quorums that follow the size of the membership.
const (
	All      = Quorum(quorum.All)
	Majority = Quorum(quorum.Majority)
)

const quorumForms = "all, majority, a number from 1 up, or one per tier as in etcd=majority,apiserver=all"

// Of returns the votes required of that many voters. It is never below one.
func (q Quorum) Of(voters int) int { return quorum.Quorum(q).Of(voters) }

// String returns "all", "majority" or the number.
func (q Quorum) String() string {
	switch q {
	case Majority:
		return "majority"
	case All, 0:
		return "all"
	}
	return strconv.Itoa(int(q))
}

// Quorums holds a Quorum for each tier.
type Quorums struct {
	Etcd, APIServer Quorum
}

// For returns the quorum of one tier.
func (q Quorums) For(name TierName) Quorum {
	if name == APIServer {
		return q.APIServer
	}
	return q.Etcd
}

// Or fills the tiers that q does not set from defaults.
func (q Quorums) Or(defaults Quorums) Quorums {
	return Quorums{Etcd: cmp.Or(q.Etcd, defaults.Etcd), APIServer: cmp.Or(q.APIServer, defaults.APIServer)}
}

// String returns the form that ParseQuorums reads; it is empty when nothing is set.
func (q Quorums) String() string {
	switch {
	case q == Quorums{}:
		return ""
	case q.Etcd == q.APIServer:
		return q.Etcd.String()
	case q.APIServer == 0:
		return "etcd=" + q.Etcd.String()
	case q.Etcd == 0:
		return "apiserver=" + q.APIServer.String()
	}
	return "etcd=" + q.Etcd.String() + ",apiserver=" + q.APIServer.String()
}

// ParseQuorums reads "all", "majority" or a number for every tier, or a list
// such as "etcd=majority,apiserver=all". A tier that the list omits is not set.
func ParseQuorums(text string) (Quorums, error) {
	if q := parseQuorum(text); q != 0 {
		return Quorums{Etcd: q, APIServer: q}, nil
	}
	var all Quorums
	for part := range strings.SplitSeq(text, ",") {
		name, value, _ := strings.Cut(part, "=")
		which, q := TierName(strings.ToLower(strings.TrimSpace(name))), parseQuorum(value)
		switch {
		case q == 0 || (which != Etcd && which != APIServer):
			return Quorums{}, tier.Invalidf("quorum", "%.80q is not a quorum: want %s", text, quorumForms)
		case all.For(which) != 0:
			return Quorums{}, tier.Invalidf("quorum", "%s is given twice: want %s", which, quorumForms)
		case which == Etcd:
			all.Etcd = q
		default:
			all.APIServer = q
		}
	}
	return all, nil
}

// parseQuorum returns zero for anything that is not a quorum.
func parseQuorum(text string) Quorum {
	switch text = strings.ToLower(strings.TrimSpace(text)); text {
	case "all":
		return All
	case "majority":
		return Majority
	}
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0
	}
	return Quorum(n)
}
