// Package lock is the record of who may stop a host, and what is decided from it. Package locking takes and releases it.
package lock

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/hosts"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// Format is the version of the record. Raise it only for a change that an older release would misread.
const Format = 1

// Record is what the lock stores, as JSON. Every later release must read it.
type Record struct {
	Format int `json:"format"`
	// Host is what was asked to be stopped, and By the user and machine that asked.
	Host  []string  `json:"host"`
	By    string    `json:"by"`
	Since time.Time `json:"since"`
	// Taker is new each time that the lock is taken.
	Taker string `json:"taker"`
	// Renewed changes for as long as the taker's command runs, and is zero after that.
	Renewed time.Time `json:"renewed,omitzero"`
	// Voters counts each tier that the record is kept in, the host's members included.
	Voters map[tier.Name]int `json:"voters"`
	// Members are the host's, as they were. Excused names the others that were down or wrong already.
	Members []Member `json:"members"`
	Excused []string `json:"excused,omitempty"`
}

// Member is a process of the host when the lock was taken.
type Member struct {
	Tier     tier.Name `json:"tier"`
	Name     string    `json:"name"`
	ID       string    `json:"id,omitempty"`
	Endpoint string    `json:"endpoint,omitempty"`
	Down     bool      `json:"down,omitempty"`
	Started  time.Time `json:"started,omitzero"`
}

// Encode returns the stored form.
func (r Record) Encode() []byte {
	text, _ := json.Marshal(r) // It has no field that can fail.
	return text
}

// Parse refuses a record that is garbled, or of a newer format. place is the tier that holds it.
func Parse(stored []byte, place tier.Name) (*Record, error) {
	var r Record
	// A newer format may give a field another type, and its number is read all the same.
	switch err := json.Unmarshal(stored, &r); {
	case r.Format > Format:
		return nil, cause.LockTooNew(r.Format)
	case err != nil || r.Format < 1 || len(r.Host) == 0:
		return nil, cause.LockGarbled(places[place])
	}
	return &r, nil
}

var places = map[tier.Name]string{
	tier.Etcd:      "the etcd key " + tier.LockKey,
	tier.APIServer: "the Lease " + lease,
}

const lease = tier.LockNamespace + "/" + tier.LockLease

// Holder is the host, as it can be given to unlock.
func (r *Record) Holder() string { return strings.Join(r.Host, " ") }

// Held says who holds the lock since when, and how to end that.
func (r *Record) Held() *cause.Cause {
	return cause.LockHeld(r.Holder(), r.By, r.Since.UTC().Format(time.RFC3339))
}

// IsFor reports whether the names are of the host that holds the lock: they stand for some of its members
// and no other, or for all of them. all holds the members of the tiers that the caller sees.
func (r *Record) IsFor(names []string, all []hosts.Member) bool {
	var held []hosts.Member
	for _, m := range r.Members {
		if slices.ContainsFunc(all, func(seen hosts.Member) bool { return seen.Tier == m.Tier }) {
			held = append(held, m.identity())
		}
	}
	var asked []hosts.Member
	for _, name := range names {
		// What a name stands for now comes first, since loopback is another host to each caller.
		named := hosts.Named(all, name)
		if len(named) == 0 && slices.Contains(r.Host, name) {
			return true // The host has been removed.
		} else if len(named) == 0 {
			named = hosts.Named(held, name)
		}
		asked = append(asked, named...)
	}
	return len(asked) > 0 && len(held) > 0 && (allAmong(asked, held) || allAmong(held, asked))
}

func (m Member) identity() hosts.Member {
	return hosts.Member{Tier: m.Tier, Identity: tier.Identity{Name: m.Name, ID: m.ID, Endpoint: m.Endpoint}}
}

func allAmong(some, all []hosts.Member) bool {
	return !slices.ContainsFunc(some, func(a hosts.Member) bool {
		return !slices.ContainsFunc(all, func(b hosts.Member) bool { return same(a, b) })
	})
}

// same holds across a restart. An etcd member that is added again keeps its name,
// and a replica goes by its address while it runs and by its host while it does not.
func same(a, b hosts.Member) bool {
	switch {
	case a.Tier != b.Tier:
		return false
	case a.Name == b.Name || a.Tier == tier.Etcd && a.ID != "" && a.ID == b.ID:
		return true
	}
	return a.Tier == tier.APIServer && (hosts.GoesBy(a.Identity, b.Name) || hosts.GoesBy(b.Identity, a.Name))
}
