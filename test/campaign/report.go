package main

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/rvobserver/rvobserver/test/campaign/judge"
)

// examples is how many violations of each kind are spelled out.
const examples = 5

var violationKinds = [...]judge.Offence{judge.FalseYes, judge.FalseAlarm, judge.Late, judge.NoAnswer, judge.Unnoticed}

// totals adds up rounds.
type totals struct {
	judge.Ruling
	kinds    map[string]int
	lengths  map[string]time.Duration
	verdicts map[judge.Verdict]int
	// falseYeses counts them by the kind of fault in which they were given.
	falseYeses map[string]int
	// stalled is the part of played that was lost for want of CPU.
	played, stalled time.Duration
	// These count the answers to some sorts of question.
	apiserver, several, printed, stopping, commands int
}

func (t *totals) add(h judge.History, ruling judge.Ruling) {
	t.Add(ruling)
	if t.kinds == nil {
		t.kinds, t.lengths, t.verdicts = map[string]int{}, map[string]time.Duration{}, map[judge.Verdict]int{}
		t.falseYeses = map[string]int{}
	}
	for _, f := range h.Faults {
		t.kinds[f.Kind]++
		t.lengths[f.Kind] += f.End - f.Start
		for _, v := range ruling.Violations {
			if v.Offence == judge.FalseYes && f.Start <= v.When.End && v.When.End <= f.End {
				t.falseYeses[f.Kind]++
			}
		}
	}
	for _, stall := range h.Stalls {
		t.stalled += stall.End - stall.Start
	}
	if n := len(h.Questions); n > 0 {
		t.played += h.Questions[n-1].End
	}
	for _, q := range h.Questions {
		if q.Verdict == "" {
			continue
		}
		t.verdicts[q.Verdict]++
		count := func(total *int, counts bool) {
			if counts {
				*total++
			}
		}
		count(&t.apiserver, q.Tier != judge.Etcd)
		count(&t.several, q.Tier != judge.Etcd && q.Resource == "")
		count(&t.printed, q.Printed)
		count(&t.stopping, q.Stopping != "")
		count(&t.commands, q.Via != judge.HTTP)
	}
}

func (t totals) faults() (n int) {
	for _, count := range t.kinds {
		n += count
	}
	return n
}

func (t totals) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "faults      %d\n", t.faults())
	for _, kind := range slices.Sorted(maps.Keys(t.kinds)) {
		fmt.Fprintf(&b, "  %-18s %3d, healed after %.1f s on average\n", kind, t.kinds[kind], t.lengths[kind].Seconds()/float64(t.kinds[kind]))
	}
	fmt.Fprintf(&b, "answers     %d: %s\n", t.Answered, counts(t.verdicts))
	fmt.Fprintf(&b, "            %d during a fault, %d of apiservers; %d more questions met a stopped gate\n", t.InFault, t.apiserver, t.Unanswered)
	fmt.Fprintf(&b, "            %d of several resources, %d of printed objects, %d with stopping, %d through the command\n", t.several, t.printed, t.stopping, t.commands)
	fmt.Fprintf(&b, "yes         %d verified, %d unverified\n", t.Verified, t.Unverified)
	fmt.Fprintf(&b, "no          %d to false claims\n", t.Refused)
	fmt.Fprintf(&b, "must pass   %d\n", t.MustPass)
	fmt.Fprintln(&b, "allowed by a limit")
	for _, limit := range slices.Sorted(maps.Keys(t.Allowed)) {
		fmt.Fprintf(&b, "  %-46s %d\n", limit, t.Allowed[limit])
	}
	fmt.Fprintf(&b, "stops       %d made after a yes\n", t.Stops)
	fmt.Fprintf(&b, "status      showed %d alarms and divergences\n", t.Noticed)
	fmt.Fprintf(&b, "diffs       %d, of which %d had to find nothing and %d the damage\n", t.Compared, t.Cleared, t.Located)
	fmt.Fprintf(&b, "deadlines   overrun by at most %v over HTTP and %v by the command, beside stalls\n",
		t.Overrun.Round(time.Millisecond), t.CommandOverrun.Round(time.Millisecond))
	fmt.Fprintf(&b, "stalls      %v of %v\n", t.stalled.Round(time.Second), t.played.Round(time.Second))
	found := map[judge.Offence]int{}
	for _, offence := range violationKinds {
		found[offence] = len(t.Of(offence))
	}
	fmt.Fprintf(&b, "violations  %d: %s\n", len(t.Violations), counts(found))
	if len(t.falseYeses) > 0 {
		fmt.Fprintf(&b, "false yeses %s\n", counts(t.falseYeses))
	}
	return b.String()
}

func counts[K ~string](of map[K]int) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(of)) {
		parts = append(parts, fmt.Sprint(name, " ", of[name]))
	}
	return strings.Join(parts, ", ")
}

// violationsError is nil for a ruling without violations.
func violationsError(ruling judge.Ruling) (err error) {
	for _, offence := range violationKinds {
		all := ruling.Of(offence)
		for i, v := range all[:min(len(all), examples)] {
			err = errors.Join(err, fmt.Errorf("(%d of %d) %v", i+1, len(all), v))
		}
	}
	return err
}

func saveHistory(path string, h judge.History) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	zipped, _ := gzip.NewWriterLevel(file, gzip.BestSpeed) // fails only on a wrong level
	return errors.Join(json.NewEncoder(zipped).Encode(h), zipped.Close(), file.Close())
}

func loadHistory(path string) (h judge.History, err error) {
	file, err := os.Open(path)
	if err != nil {
		return h, err
	}
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	if err == nil {
		err = json.NewDecoder(unzipped).Decode(&h)
	}
	if err != nil {
		return h, fmt.Errorf("%s is not the history.json.gz of a round: %w", path, err)
	}
	return h, nil
}
