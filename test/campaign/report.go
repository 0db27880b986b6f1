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

var violationKinds = [...]judge.Offence{judge.FalseYes, judge.FalseAlarm, judge.Late, judge.NoAnswer}

// totals adds up rounds.
type totals struct {
	judge.Ruling
	kinds     map[string]int
	lengths   map[string]time.Duration
	verdicts  map[judge.Verdict]int
	apiserver int
}

func (t *totals) add(h judge.History, ruling judge.Ruling) {
	t.Add(ruling)
	if t.kinds == nil {
		t.kinds, t.lengths, t.verdicts = map[string]int{}, map[string]time.Duration{}, map[judge.Verdict]int{}
	}
	for _, f := range h.Faults {
		t.kinds[f.Kind]++
		t.lengths[f.Kind] += f.End - f.Start
	}
	for _, q := range h.Questions {
		if q.Verdict == "" {
			continue
		}
		t.verdicts[q.Verdict]++
		if q.Tier != judge.Etcd {
			t.apiserver++
		}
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
	fmt.Fprintf(&b, "yes         %d verified, %d unverified\n", t.Verified, t.Unverified)
	fmt.Fprintf(&b, "no          %d to false claims\n", t.Refused)
	fmt.Fprintf(&b, "must pass   %d, of which %d were excused as expired\n", t.MustPass, t.Expired)
	fmt.Fprintf(&b, "deadlines   overrun by at most %v\n", t.Overrun.Round(time.Millisecond))
	found := map[judge.Offence]int{}
	for _, offence := range violationKinds {
		found[offence] = len(t.Of(offence))
	}
	fmt.Fprintf(&b, "violations  %d: %s\n", len(t.Violations), counts(found))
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
