package hosts

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/core/tier"
)

func etcd(name, host string, port int) Member {
	url := fmt.Sprintf("https://%s:%d", host, port)
	return Member{tier.Etcd, tier.Identity{Name: name, ID: "e" + name[len(name)-1:], Endpoint: url, Aliases: []string{url}}}
}

func replica(address, hostname string) Member {
	return Member{tier.APIServer, tier.Identity{Name: address, Endpoint: "https://" + address, Aliases: []string{address, hostname}}}
}

// stacked is asked on its first host, and only the second replica's hostname is known.
func stacked() []Member {
	all := []Member{
		etcd("cp1", "192.0.2.1", 2379), etcd("infra2", "192.0.2.2", 2379), etcd("cp3", "[2001:db8::3]", 2379),
		replica("192.0.2.1:6443", ""), replica("192.0.2.2:6443", "cp2.example.com"), replica("[2001:db8::3]:6443", ""),
	}
	all[0].Endpoint = "https://127.0.0.1:2379"
	return all
}

func TestNamed(t *testing.T) {
	oneMachine := func(host string) []Member {
		return []Member{etcd("m1", host, 1001), etcd("m2", host, 1002), replica(host+":6443", "")}
	}
	loneOnLoopback := []Member{etcd("m1", "127.0.0.1", 1001), replica("127.0.0.1:6443", "")}
	for _, tc := range []struct {
		all        []Member
		name, want string
	}{
		{stacked(), "cp1", "cp1 192.0.2.1:6443"},
		{stacked(), " CP1 ", "cp1 192.0.2.1:6443"},
		{stacked(), "cp1.example.com", "cp1 192.0.2.1:6443"},
		{stacked(), "192.0.2.1", "cp1 192.0.2.1:6443"},
		{stacked(), "127.0.0.1", "cp1 192.0.2.1:6443"},
		{stacked(), "cp2", "infra2 192.0.2.2:6443"},
		{stacked(), "infra2", "infra2 192.0.2.2:6443"},
		{stacked(), "2001:db8:0::3", "cp3 [2001:db8::3]:6443"},
		{stacked(), "[2001:db8::3]", "cp3 [2001:db8::3]:6443"},
		{stacked(), "https://192.0.2.1:2379/", "cp1"},
		{stacked(), "192.0.2.1:6443", "192.0.2.1:6443"},
		{stacked(), "0x00e1", "cp1"},
		{stacked(), "cp2.example.org", ""},
		{stacked(), "cp1.example.com:6443", ""},
		{stacked(), "192", ""},
		{stacked(), "192.0.2.11", ""},
		{stacked(), "", ""},
		{oneMachine("192.0.2.1"), "m1", "m1"},
		{oneMachine("192.0.2.1"), "192.0.2.1", "m1 m2 192.0.2.1:6443"},
		{loneOnLoopback, "m1", "m1"},
	} {
		var got []string
		for _, m := range Named(tc.all, tc.name) {
			got = append(got, m.Name)
		}
		if strings.Join(got, " ") != tc.want {
			t.Errorf("%q stands for %q, want %q", tc.name, got, tc.want)
		}
	}
}

func TestUses(t *testing.T) {
	all := stacked()
	members := []tier.Identity{all[0].Identity, all[1].Identity, all[2].Identity, etcd("m4", "127.0.0.1", 1004).Identity}
	for _, tc := range []struct {
		replica       Member
		servers, want string
	}{
		{all[4], "", "infra2"},
		{all[4], "https://127.0.0.1:2379", "infra2"},
		{all[4], "https://localhost:2379", "infra2"},
		{all[4], "https://127.0.0.1:1004", "m4"},
		{all[4], "https://192.0.2.1:2379", "cp1"},
		{all[4], "https://cp1.example.com:2379", "cp1"},
		{all[4], "https://127.0.0.1:2379,https://192.0.2.1:2379", "infra2 cp1"},
		{all[4], "https://etcd.example.com:2379", "infra2"},
		{replica("192.0.2.9:6443", ""), "", ""},
		{replica("192.0.2.9:6443", ""), "https://192.0.2.2:2379", "infra2"},
	} {
		wiring := tier.Wiring{EtcdServers: []tier.EtcdServers{{Replica: "192.0.2.1:6443", URLs: []string{"https://[2001:db8::3]:2379"}}}}
		if tc.servers != "" {
			wiring.EtcdServers = append(wiring.EtcdServers, tier.EtcdServers{Replica: tc.replica.Name, URLs: strings.Split(tc.servers, ",")})
		}
		var got []string
		for _, m := range Uses(tc.replica.Identity, wiring, members) {
			got = append(got, m.Name)
		}
		if strings.Join(got, " ") != tc.want {
			t.Errorf("%s with %q uses %q, want %q", tc.replica.Name, tc.servers, got, tc.want)
		}
	}
}
