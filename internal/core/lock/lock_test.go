package lock

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/hosts"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// firstFormat is a record as users have stored it. Never change that file.
func firstFormat(t *testing.T) (*Record, []byte) {
	t.Helper()
	stored, err := os.ReadFile("testdata/format-1.json")
	if err != nil {
		t.Fatal(err)
	}
	r, err := Parse(stored, tier.Etcd)
	if err != nil {
		t.Fatal(err)
	}
	return r, bytes.TrimSpace(stored)
}

func TestTheFirstFormatOpensWhole(t *testing.T) {
	r, stored := firstFormat(t)
	if !bytes.Equal(r.Encode(), stored) {
		t.Errorf("got %s", r.Encode())
	}
}

func TestParseRefusesWhatItDoesNotUnderstand(t *testing.T) {
	for stored, want := range map[string]string{
		`{"host":7,"format":2}`: "has format 2", `{"format":1}`: "no record", `{"host":["a"]}`: "no record", "": "no record", "mine": "no record",
	} {
		if r, err := Parse([]byte(stored), tier.APIServer); r != nil || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, %v; want %q", stored, r, err, want)
		}
	}
}

// host returns the etcd member and the replica of a stacked host.
func host(n int) []hosts.Member {
	name, ip := fmt.Sprint("cp", n), fmt.Sprint("192.0.2.", n)
	return []hosts.Member{
		{Tier: tier.Etcd, Identity: tier.Identity{Name: name, ID: fmt.Sprint("e", n), Endpoint: "https://" + ip + ":2379"}},
		{Tier: tier.APIServer, Identity: tier.Identity{Name: ip + ":6443", Endpoint: "https://" + ip + ":6443", Aliases: []string{name}}},
	}
}

func TestIsFor(t *testing.T) {
	r, _ := firstFormat(t)
	whole, removed := slices.Concat(host(1), host(2), host(3)), slices.Concat(host(1), host(3))
	onFirst, dead := slices.Clone(whole), slices.Clone(whole)
	onFirst[0].Endpoint = "https://127.0.0.1:2379"
	dead[3].Identity = tier.Identity{Name: "cp2", Aliases: []string{"192.0.2.2:6443"}}
	for _, tc := range []struct {
		all   []hosts.Member
		names string
		want  bool
	}{
		{whole, "cp2", true},
		{whole, "192.0.2.2", true},
		{whole, "192.0.2.2:6443", true},
		{whole, "cp2 cp3", true},
		{whole[:3], "e2", true},
		{dead, "192.0.2.2", true},
		{removed, "cp2", true},
		{removed, "192.0.2.2:6443", true},
		{whole, "cp1", false},
		{whole, "cp9", false},
		{whole, "e2 cp3", false},
		{onFirst, "127.0.0.1:2379", false},
	} {
		if got := r.IsFor(strings.Fields(tc.names), tc.all); got != tc.want {
			t.Errorf("%s among %d members: got %t", tc.names, len(tc.all), got)
		}
	}
}

func TestComeback(t *testing.T) {
	// A look has a letter for the host's etcd member and one for its replica: s is the same process, n a new one,
	// u one that does not tell its start, - is down, ? is untried, and x is not listed. r is not listed either,
	// but has a successor. j is the same process a second off, and e one from just before the lock.
	// The looks are 20 s apart, and only the last may find the host back.
	for _, tc := range []struct {
		name, looks string
		change      func(*Comeback)
		nodes, back bool
	}{
		{name: "both have restarted", looks: "nn", back: true},
		{name: "the reboot comes late", looks: "ss ss ss ss -- n- nn", back: true},
		{name: "nothing restarts", looks: "ss ss ss ss"},
		{name: "its time of boot has moved", looks: "jj jj jj"},
		{name: "was cut off, and had started shortly before", looks: "ee ee ee", change: wasDown},
		{name: "it was only cut off", looks: "-- ss ss ss"},
		{name: "the other stays up", looks: "ns ns ns", back: true},
		{name: "the other goes down meanwhile", looks: "ns ns n- n-"},
		{name: "the other is cut off meanwhile", looks: "ns n- ns ns ns", back: true},
		{name: "settled", looks: "ss ss", change: func(c *Comeback) { c.Settle = 20 * time.Second }, back: true},
		{name: "settled after an outage", looks: "ss -s ss ss", change: func(c *Comeback) { c.Settle = 20 * time.Second }, back: true},
		{name: "no start times", looks: "uu uu uu -- uu", change: toldNoStart, back: true},
		{name: "no start times, and we were slow to connect", looks: "?? uu uu", change: toldNoStart},
		{name: "it was only cut off, and is slow to tell its start", looks: "-- uu ss"},
		{name: "removed, with its Node", looks: "xx", nodes: true, back: true},
		{name: "unlisted, without Nodes", looks: "nx nx nx nx"},
		{name: "replaced, without Nodes", looks: "nx nr", back: true},
		{name: "was down, and has started", looks: "nn", change: wasDown, back: true},
		{name: "was cut off, and has not", looks: "ss ss ss", change: wasDown},
	} {
		r, _ := firstFormat(t)
		before, c := slices.Clone(r.Members), Comeback{Record: r}
		if tc.change != nil {
			tc.change(&c)
		}
		looks := strings.Fields(tc.looks)
		for at, look := range looks {
			tiers := map[tier.Name]tier.Processes{}
			for i, m := range host(2) {
				now := tier.Processes{Registered: tc.nodes || m.Tier == tier.Etcd}
				now.All = []tier.Process{{Identity: host(1)[i].Identity, Up: true}, {Identity: host(3)[i].Identity, Up: true}}
				p := tier.Process{Identity: m.Identity, Up: look[i] != '-' && look[i] != '?', Untried: look[i] == '?'}
				p.Started = map[byte]time.Time{
					's': before[i].Started, 'j': before[i].Started.Add(time.Second),
					'n': r.Since.Add(time.Second), 'e': r.Since.Add(-20 * time.Second),
				}[look[i]]
				if look[i] == 'r' {
					p.Identity = host(4)[i].Identity
				}
				if look[i] != 'x' {
					now.All = append(now.All, p)
				}
				tiers[m.Tier] = now
			}
			why := c.See(tiers, r.Since.Add(time.Duration(at)*20*time.Second))
			if want := tc.back && at == len(looks)-1; (why == nil) != want {
				t.Errorf("%s, look %d: awaits %q, want back: %t", tc.name, at, why.Error(), want)
			}
		}
	}
}

func toldNoStart(c *Comeback) {
	for i := range c.Record.Members {
		c.Record.Members[i].Started = time.Time{}
	}
}

func wasDown(c *Comeback) {
	for i := range c.Record.Members {
		c.Record.Members[i].Down, c.Record.Members[i].Started = true, time.Time{}
	}
}

func TestNobodyIsTakenForRemovedWhileTheMembersAreUnknown(t *testing.T) {
	r, _ := firstFormat(t)
	unknown := tier.Processes{Registered: true, Unknown: cause.MembersUnknown}
	if why := (&Comeback{Record: r}).See(map[tier.Name]tier.Processes{tier.Etcd: unknown, tier.APIServer: {Registered: true}}, r.Since); why == nil {
		t.Error("the host is back")
	}
}
