package observer

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// describe writes the message of a report: each tier's count, then what stands in the way.
func describe(c Claim, ballots []ballot, tallies []tally) string {
	parts := make([]string, 0, 4)
	for i, t := range tallies {
		b := ballots[i]
		if b.roster.Unknown != "" {
			parts = append(parts, string(t.Tier)+": "+b.roster.Unknown)
		} else {
			parts = append(parts, describeCount(c, t))
		}
		parts = append(parts, describeMembers(t)...)
		switch {
		case b.roster.Unknown != "":
		case b.stopping && t.heardOut && t.Observed < t.Required && !slices.ContainsFunc(t.Members, inTheWay):
			parts = append(parts, "too few members would be left, or not all of them were checked")
		case t.Required > t.Total:
			parts = append(parts, fmt.Sprintf("the quorum is above the %d members known, so more were awaited", t.Total))
		case b.roster.Open && b.minimum == 0:
			parts = append(parts, "only listed replicas were checked")
		}
		if b.roster.Note != "" {
			parts = append(parts, b.roster.Note)
		}
	}
	return strings.Join(parts, "; ")
}

// describeCount avoids fmt because every yes goes through it.
func describeCount(c Claim, t tally) string {
	version := c.versionText()
	if c.Latest && t.ResourceVersion != 0 {
		version += " (" + t.ResourceVersion.String() + ")"
	}
	return string(t.Tier) + ": " + strconv.Itoa(t.Observed) + " of " + strconv.Itoa(t.Total) +
		" members observed " + version + ", " + strconv.Itoa(t.Required) + " required"
}

func inTheWay(m MemberReport) bool {
	switch m.State {
	case StateObserved, StatePending, StateStopping:
		return false
	}
	return m.Voting || m.State == StateDiverged
}

// describeMembers names the members in the way, those with the same story together.
func describeMembers(t tally) []string {
	var stories []string
	var names [][]string
	for _, m := range t.Members {
		if !inTheWay(m) {
			continue
		}
		story := m.story()
		if i := slices.Index(stories, story); i >= 0 {
			names[i] = append(names[i], m.Name)
		} else {
			stories, names = append(stories, story), append(names, []string{m.Name})
		}
	}
	for i, story := range stories {
		is, has := " is", " has"
		if len(names[i]) > 1 {
			is, has = " are", " have"
		}
		if strings.HasPrefix(story, " "+string(StateDiverged)) {
			is = has
		} else if strings.HasPrefix(story, ":") {
			is = ""
		}
		stories[i] = strings.Join(names[i], ", ") + is + story
	}
	return stories
}

// story is what follows a member's name and verb.
func (m MemberReport) story() string {
	story := " " + string(m.State)
	// A member that is known only by its address would be named twice.
	if m.label() == m.Name {
		m.Message = strings.TrimPrefix(m.Message, m.Name+" ")
	}
	switch m.State {
	case StateMismatch, StateExpired, StateDenied:
		// These are about the question or about us, and their messages stand alone.
		if m.Message != "" {
			return ": " + m.Message
		}
	case StateDuplicate:
		story = " a duplicate"
	case StateBehind:
		if m.ResourceVersion != 0 {
			story += ", at " + m.ResourceVersion.String()
		}
	}
	if m.Message != "" {
		story += ": " + m.Message
	}
	return story
}

func missingMember(minimum int) MemberReport {
	return MemberReport{
		Identity: Identity{Name: "(missing)", Voting: true},
		State:    StateUnreachable,
		Message:  fmt.Sprintf("not listed, though at least %d members are expected", minimum),
	}
}

func (id Identity) label() string {
	if id.Endpoint == "" || strings.HasSuffix(id.Endpoint, "//"+id.Name) || id.Endpoint == id.Name {
		return id.Name
	}
	return id.Name + " (" + id.Endpoint + ")"
}
