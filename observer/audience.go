package observer

import (
	"slices"

	"github.com/rvobserver/rvobserver/internal/core/cause"
)

// Because returns r with a message that For can word for any audience. For this module's command and service only.
func (r Report) Because(why cause.Text) Report {
	r.cause, r.Message = why, why.Words(cause.API)
	return r
}

// why returns the message as a value. One that was set as a string could quote anything.
func (r Report) why() cause.Text {
	if r.cause == nil || r.cause.Words(cause.API) != r.Message {
		return cause.Private(r.Message)
	}
	return r.cause
}

// Noting returns r with a clause added to its message. For this module's command and service only.
func (r Report) Noting(note string) Report { return r.Because(cause.New("%s; %s", r.why(), note)) }

// Narrow adds to the message of a yes the clauses that say what it leaves out, once each.
func (r Report) Narrow(clauses ...*cause.Cause) Report {
	for _, clause := range clauses {
		if r.OK && !slices.ContainsFunc(r.Narrowed, clause.Equal) {
			r = r.Noting(clause.Error())
			r.Narrowed = append(slices.Clip(r.Narrowed), clause)
		}
	}
	return r
}

// For returns a copy of r whose messages are in the words for an audience.
// It keeps no other words, so the public copy holds nothing private. For this module's command and service only.
func (r Report) For(to cause.Audience) Report {
	r.Message, r.cause, r.suspects = r.why().Words(to), nil, nil
	r.Tiers, r.Items = slices.Clone(r.Tiers), slices.Clone(r.Items)
	for i := range r.Tiers {
		r.Tiers[i].Members = membersFor(r.Tiers[i].Members, to)
	}
	for i := range r.Items {
		r.Items[i] = r.Items[i].For(to)
	}
	return r
}

func membersFor(members []MemberReport, to cause.Audience) []MemberReport {
	members = slices.Clone(members)
	for i := range members {
		if m := &members[i]; m.Cause != nil {
			m.Message = m.Cause.Words(to)
			m.Cause = cause.New("%s", m.Message)
		}
	}
	return members
}
