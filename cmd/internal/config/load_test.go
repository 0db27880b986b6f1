package config

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"

	"github.com/rvobserver/rvobserver/observer"
)

// newLoader takes a command line as a shell would: NAME=value words, then flags.
func newLoader(t testing.TB, command Command, line string) *Loader {
	t.Helper()
	env, args := map[string]string{"RVOBSERVER_CONFIG": "/etc/rv/c.yaml"}, strings.Fields(line)
	for len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		name, value, _ := strings.Cut(args[0], "=")
		env[name], args = value, args[1:]
	}
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	if command == Check {
		set.String("expect", "", "")
		set.String("stopping", "", "")
	}
	l := NewLoader(command, set, func(name string) string { return env[name] })
	l.open = machine{}.open // never this machine's /etc/kubernetes
	if err := set.Parse(args); err != nil {
		t.Fatal(err)
	}
	return l
}

func resolve(t *testing.T, command Command, line, file string) Settings {
	t.Helper()
	s, err := newLoader(t, command, line).Resolve([]byte(file), nil)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

func TestDefaults(t *testing.T) {
	s := resolve(t, Serve, "", "")
	equal(t, s.Service, Service{Listen: "127.0.0.1:8379", MaxTimeout: time.Minute, ShutdownTimeout: time.Minute, MaxWaiting: 2000, MaxHistory: 256 << 20})
	equal(t, s.Clusters, map[string]Cluster{"default": {Discover: true, InsecureTransport: true, EtcdPrefix: "/registry", CanaryPrefix: "/rvobserver/canary/"}})
	equal(t, []time.Duration{s.Timeout, s.MaxLag, s.CanaryInterval}, []time.Duration{5 * time.Second, 5 * time.Second, 0})
	equal(t, resolve(t, Serve, "--max-timeout 2", "").Timeout, 2*time.Second)
	equal(t, resolve(t, Check, "", "").Timeout, 30*time.Second)
	equal(t, resolve(t, Status, "", "").Timeout, 30*time.Second)
}

func TestPrecedence(t *testing.T) {
	for _, tc := range []struct{ line, file, want string }{
		{"ETCDCTL_ENDPOINTS=etcdctl RVOBSERVER_ENDPOINTS=env --endpoints flag", "endpoints: file", "flag"},
		{"ETCDCTL_ENDPOINTS=etcdctl RVOBSERVER_ENDPOINTS=env", "endpoints: file", "env"},
		{"ETCDCTL_ENDPOINTS=etcdctl RVOBSERVER_ENDPOINTS=", "endpoints: file", "file"},
		{"ETCDCTL_ENDPOINTS=etcdctl", "", "etcdctl"},
	} {
		equal(t, resolve(t, Check, tc.line, tc.file).Top.Endpoints, []string{tc.want})
	}
	s, err := newLoader(t, Serve, "--timeout 1").Resolve(nil, map[string]string{"timeout": "2s\n"})
	if err != nil || s.Timeout != 2*time.Second {
		t.Errorf("the ConfigMap must beat a flag: got %v, %v", s.Timeout, err)
	}
}

func TestMaxHistory(t *testing.T) {
	running := resolve(t, Serve, "", "max-history: 1048576")
	equal(t, running.Service.MaxHistory, 1<<20)
	equal(t, resolve(t, Serve, "--max-history 1.5GiB", "").Service.MaxHistory, 3<<29)
	next := resolve(t, Serve, "RVOBSERVER_MAX_HISTORY=64M", "")
	equal(t, next.Service.MaxHistory, 64e6)
	equal(t, next.NeedRestart(running), []string{"max-history"})
}

func TestRepeatedListsAddUp(t *testing.T) {
	s := resolve(t, Check, "--endpoints a,b --endpoints c --min-members etcd=3 --min-members apiserver=2 --quorum etcd=5 --quorum apiserver=1", "")
	equal(t, s.Top.Endpoints, []string{"a", "b", "c"})
	equal(t, s.Top.MinMembers, map[observer.TierName]int{observer.Etcd: 3, observer.APIServer: 2})
	equal(t, s.Quorum, observer.Quorums{Etcd: 5, APIServer: 1})
}

func TestUnrelatedVariablesAreHarmless(t *testing.T) {
	const links = "RVOBSERVER_PORT=tcp://10.0.0.1:8379 RVOBSERVER_SERVICE_HOST=10.0.0.1 RVOBSERVER_SERVER_PORT=tcp://10.0.0.2:1 " +
		"RVOBSERVER_VERSION=latest ETCDCTL_API=3 ETCDCTL_WRITE_OUT=table ETCDCTL_QUORUM=1 ETCDCTL_DISCOVER=false "
	for _, command := range []Command{Check, Status, Serve} {
		got := resolve(t, command, links+"--endpoints a --dial-timeout 2s --command-timeout=9s --keepalive-time 1s", "")
		want := resolve(t, command, "--endpoints a", "")
		equal(t, got.Clusters, want.Clusters)
		equal(t, got.Quorum, want.Quorum)
		equal(t, got.Remote, Remote{})
	}
}

func TestUserAndPassword(t *testing.T) {
	for line, want := range map[string][2]string{
		"--user root:a:b":                         {"root", "a:b"},
		"--user a:b --password --c":               {"a:b", "--c"},
		"ETCDCTL_PASSWORD=old --user root:new":    {"root", "new"},
		"RVOBSERVER_PASSWORD=pw --user root":      {"root", "pw"},
		"ETCDCTL_USER=root:pw --user= --cacert=x": {"", ""},
	} {
		c := resolve(t, Check, line+" --endpoints a", "").Clusters[DefaultCluster]
		equal(t, [2]string{c.User, string(c.Password)}, want)
	}
}

func TestNamedClustersInheritNothing(t *testing.T) {
	const file = "endpoints: top\nuser: root:pw\nclusters:\n  east: {endpoints: east, cacert: certs/ca.crt}\n"
	s := resolve(t, Check, "RVOBSERVER_ENDPOINTS=env ETCDCTL_CERT=c --cluster-name east --min-members etcd=5", file)
	east := s.Clusters["east"]
	equal(t, east.Endpoints, []string{"east"})
	equal(t, []string{east.User, east.Cert, east.CACert}, []string{"", "", "/etc/rv/certs/ca.crt"})
	equal(t, east.MinMembers[observer.Etcd], 5)

	equal(t, resolve(t, Serve, "--endpoints flag", file).Clusters["east"].Endpoints, []string{"east"})
	equal(t, resolve(t, Serve, "", "clusters: {east: {endpoints: east}}").ClusterNames(), []string{"east"})
}

func TestEndpointsAsEtcdctlReadsThem(t *testing.T) {
	for _, line := range []string{
		"ETCDCTL_ENDPOINTS=a,b,", "ETCDCTL_ENDPOINTS=,a,,b", `ETCDCTL_ENDPOINTS="a","b"`,
		"ETCDCTL_ENDPOINTS=a,b, --discover=false", "--endpoints a, --endpoints b,",
	} {
		t.Run(line, func(t *testing.T) {
			equal(t, resolve(t, Check, line, "").Clusters[DefaultCluster].Endpoints, []string{"a", "b"})
		})
	}
}

func TestMistakes(t *testing.T) {
	for _, tc := range []struct {
		command          Command
		line, file, want string
	}{
		{Check, "--endpoints=", "", "--endpoints: is empty"},
		{Check, "--endpoints a,,c --discover=false", "", "empty entry"},
		{Check, "ETCDCTL_ENDPOINTS=,", "", "names no endpoint"},
		{Check, `ETCDCTL_ENDPOINTS="a,b`, "", "quote"},
		{Check, "--apiservers a,,c", "", "empty entry"},
		{Check, "--quorum=", "quorum: 1", "--quorum: is empty"},
		{Check, "--min-members=", "", "--min-members: is empty"},
		{Check, "--config=", "", "--config: is empty"},
		{Check, "--context --discover", "", "another flag"},
		{Check, "--min-members 3", "", "etcd=3,apiserver=2"},
		{Check, "--min-members etcd=all", "", "etcd=3,apiserver=2"},
		{Check, "--quorum all --quorum 1", "", "not a quorum"},
		{Check, "RVOBSERVER_TIMEOUT=0", "", "RVOBSERVER_TIMEOUT: \"0\" is not valid"},
		{Check, "RVOBSERVER_EXPECT=reached", "", "give --expect"},
		{Check, "RVOBSERVER_RESOURCES=pods --endpoints a", "", "did you mean RVOBSERVER_RESOURCE?"},
		{Serve, "RVOBSERVER_MIN_MEMBER=etcd=3", "", "did you mean RVOBSERVER_MIN_MEMBERS?"},
		{Check, "RVOBSERVER_STOPPING=m1", "", "give --stopping"},
		{Check, "", "expect: any", "c.yaml:1: expect is a flag, not a setting"},
		{Check, "--endpoints a --user root", "", "needs a password"},
		{Check, "--endpoints a --key /app/x", "", "--etcd-key"},
		{Check, "--cacert ca.crt", "", "add --endpoints"},
		{Check, "ETCDCTL_DISCOVERY_SRV=example.com", "", "not supported"},
		{Check, "--server s --min-members etcd=3", "", "--min-members: has no effect with --server"},
		{Check, "RVOBSERVER_SERVER=s --endpoints a", "", "has no effect with RVOBSERVER_SERVER"},
		{Status, "--server s --max-lag 1", "", "--max-lag: has no effect"},
		{Check, "--server-cacert c", "", "needs --server"},
		{Check, "--cluster-name wset", "clusters: {west: {endpoints: a}}", "want one of west"},
		{Check, "--timeout 1", "timeout: soon", "c.yaml:1: timeout"},
		{Check, "", "listen: 8379", "host:port"},
		{Serve, "--timeout 2m", "", "above max-timeout"},
		{Serve, "--max-history 1023Ki", "", "from 1Mi up"},
		{Serve, "--max-history 0", "", "from 1Mi up"},
		{Serve, "--max-history 2000000000m", "", "from 1Mi up"},
		{Serve, "", "max-history: lots", "c.yaml:1: max-history"},
		{Serve, "--tls-cert-file c", "", "go together"},
		{Serve, "--token-auth-file=", "", "is empty"},
		{Serve, "--configmap settings", "", "NAMESPACE/NAME"},
		{Serve, "", "endpoints:\n", "endpoints: is empty"},
		{Serve, "", "endpoints: [a]\nendpoints: [b]", "twice, first on line 1"},
		{Serve, "", "timeout: 1\n---\ntimeout: 2", "second document"},
		{Serve, "", "timeout: [1, 2]", "plain value"},
		{Serve, "", "clusters:\n\teast: {}", "line 2 is indented with a tab"},
		{Serve, "", "timeout:\u00a01\nquorum: 2", "line 1 has a no-break space"},
		{Serve, "", "```yaml\ntimeout: 1\n```", "line 1 is a Markdown fence"},
		{Serve, "", "// settings\n{\"timeout\": 1}", "line 1 starts with //"},
		{Serve, "", "endpoints: a\nuser:\npassword: p", "c.yaml:3: password: needs a user"},
		{Serve, "", "- timeout: 1", "key: value"},
		{Serve, "", "clusters: {east: {}}", "cluster east: needs endpoints"},
		{Serve, "", "clusters: {default: {endpoints: a}}", "is the top level"},
		{Serve, "", "clusters: {a/b: {endpoints: a}}", "not a cluster's name"},
		{Serve, "", "clusters: {east: {endpoints: a, quorum: 1}}", "move it to the top level"},
		{Serve, "", "&a {<<: [*a, *a]}", "aliases included"},
	} {
		if _, err := newLoader(t, tc.command, tc.line).Resolve([]byte(tc.file), nil); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%q with file %q: got %v, want %q", tc.line, tc.file, err, tc.want)
		}
	}
}

func TestAllMistakesAtOnce(t *testing.T) {
	_, err := newLoader(t, Serve, "RVOBSERVER_LOG_FORMAT=xml --max-waiting 0").
		Resolve([]byte("endpoint: a\nmaxLag: 1s\ndiscover: maybe\n"), map[string]string{"listen": ":1"})
	equal(t, fmt.Sprint(err), `/etc/rv/c.yaml:1: "endpoint" is not a setting (did you mean endpoints?)
/etc/rv/c.yaml:2: "maxLag" is not a setting (did you mean max-lag?)
ConfigMap: "listen" is not a setting; it may hold canary-interval, log-level, max-lag, quorum, scrub-interval, timeout
/etc/rv/c.yaml:3: discover: "maybe" is not valid: want true or false
--max-waiting: "0" is not valid: want a whole number from 1 up
RVOBSERVER_LOG_FORMAT: "xml" is not valid: want one of json, console`)
}

func TestPasswordsAreNeverShown(t *testing.T) {
	for _, file := range []string{
		"password:hunter2", "{password:hunter2}", "password=hunter2: x", "pasword: hunter2", "password: *hunter2", "password: !hunter2 x",
		"password: [hunter2]", "password: {hunter2}", "password: \"hunter2", "password: hunter2\npassword: hunter2", "password: @hunter2",
		"endpoints: https://root:hunter2@a", "server: http://u:hunter2@s", "endpoints: a\npassword: hunter2",
	} {
		if _, err := newLoader(t, Serve, "").Resolve([]byte(file), nil); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want an error without the password", file, err)
		}
	}
	c := resolve(t, Serve, "--endpoints a --user root:hunter2", "").Top
	encoded, err := json.Marshal(c)
	if shown := fmt.Sprintf("%+v %s", c, encoded); err != nil || strings.Contains(shown, "hunter2") {
		t.Errorf("got %s, %v", shown, err)
	}
}

func TestNeedRestart(t *testing.T) {
	running := resolve(t, Serve, "--max-waiting 5", "endpoints: a\nlisten: ':1'")
	next := resolve(t, Serve, "--max-waiting 5", "endpoints: b\ntimeout: 1\nmax-waiting: 6\nserver: s\nlog-format: console")
	equal(t, next.NeedRestart(running), []string{"listen", "log-format"})
}
