package config

import (
	"slices"

	"github.com/rvobserver/rvobserver/cmd/internal/logging"
	"github.com/rvobserver/rvobserver/observer"
)

// Command is a set of the commands that take settings.
type Command int

// The commands.
const (
	Check Command = 1 << iota
	Status
	Serve
	Diff

	everyCommand = Check | Status | Serve | Diff
)

// option describes one setting: a flag, a variable and a key of the same name.
type option struct {
	name, usage, defaultText string
	// serveDefault, if set, replaces defaultText for serve.
	serveDefault string
	parser
	group    string
	commands Command

	perCluster bool // it may appear under clusters
	live       bool // serve follows it, and the ConfigMap may set it
	etcdctl    bool // ETCDCTL_ sets it too
	// mayBeEmpty is for settings whose absence cannot weaken a check or open the service.
	mayBeEmpty bool
}

func (o option) defaultFor(command Command) string {
	if command == Serve && o.serveDefault != "" {
		return o.serveDefault
	}
	return o.defaultText
}

// options returns every setting, bound to the fields of s and c.
func options(s *Settings, c *Cluster) []option {
	return slices.Concat(
		group("Verdict", []option{
			{name: "timeout", commands: Check | Status | Serve, live: true, defaultText: "30s", parser: duration(&s.Timeout),
				serveDefault: observer.DefaultTimeout.String(),
				usage:        "how long a question may take, dialling included: a `duration`, or a number of seconds"},
			{name: "quorum", commands: Check | Status | Serve, live: true, parser: quorum(&s.Quorum),
				usage: "`votes` that each tier needs: all, majority, a number, or as in etcd=majority,apiserver=all (default all)"},
			{name: "min-members", perCluster: true, parser: minMembers(&c.MinMembers),
				usage: "keep missing members in the total, by `counts` such as etcd=3,apiserver=2"},
			{name: "max-lag", commands: Serve | Status, live: true, defaultText: "5s", parser: duration(&s.MaxLag),
				usage: "`duration` by which a member may lag and count as healthy"},
		}),
		group("kubeadm", []option{
			{name: "kubeadm", perCluster: true, parser: kubeadm(&c.Kubeadm),
				usage: "on a control-plane node, take the settings of both tiers from " + kubeadmFolder + ", or with --kubeadm=DIR from that folder"},
		}),
		group("etcd", etcdOptions(c)),
		group("kube-apiserver", []option{
			{name: "kubeconfig", perCluster: true, parser: path(&c.Kubeconfig), usage: "kubeconfig `file`; turns the apiserver tier on"},
			{name: "context", perCluster: true, parser: text(&c.Context), usage: "`name` of the kubeconfig's context; turns the apiserver tier on"},
			{name: "apiservers", perCluster: true, parser: addresses(&c.APIServers), usage: "`URLs` of the replicas (default: discover them)"},
			{name: "resource", perCluster: true, parser: list(&c.Resources),
				usage: "`resource` to look at, as kubectl spells it: cm, deployments.apps, all; repeatable. '*' is every one, and the default of check latest, status and diff"},
		}),
		group("Canary", []option{
			{name: "canary-interval", commands: Serve, live: true, parser: durationOrZero(&s.CanaryInterval),
				usage: "make a write and gate it once in this `duration` (default: never)"},
			{name: "canary-prefix", commands: Check | Serve, perCluster: true, defaultText: "/rvobserver/canary/", parser: text(&c.CanaryPrefix),
				usage: "`prefix` of the canary's etcd key"},
			{name: "canary-namespace", commands: Check | Serve, perCluster: true, parser: text(&c.CanaryNamespace),
				usage: "`namespace` of the canary's Lease (default: the context's)"},
		}),
		group("Scrub", []option{
			{name: "scrub-interval", commands: Serve, live: true, parser: durationOrZero(&s.ScrubInterval),
				usage: "compare all that the members hold, as diff does, once in this `duration` (default: never)"},
		}),
		group("Service", remoteOptions(&s.Remote)),
		group("Serving", servingOptions(&s.Service)),
		group("Access", accessOptions(&s.Service)),
		group("Access", []option{
			{name: "allow-plaintext", commands: Check | Status | Serve, parser: boolean(&s.AllowPlaintext),
				usage: "let tokens travel without TLS beyond loopback, where a mesh or proxy encrypts them"},
		}),
		group("Settings", []option{
			{name: "cluster-name", commands: Check | Status | Diff, parser: text(&s.ClusterName), usage: "`name` of a cluster of the config file, or of the service"},
			{name: "configmap", commands: Serve, parser: configMap(&s.Service), usage: "ConfigMap whose settings beat all others, live, as `namespace/name`"},
			{name: "log-level", commands: Serve, live: true, defaultText: "info", parser: logLevel(&s.LogLevel), usage: "least `level` to log: debug, info, warn or error"},
			{name: "log-format", commands: Serve, defaultText: string(logging.JSON), parser: oneOf(&s.LogFormat, logging.JSON, logging.Console),
				usage: "`format` of the log: json or console"},
		}),
	)
}

func group(title string, members []option) []option {
	for i := range members {
		members[i].group = title
		if members[i].commands == 0 {
			members[i].commands = everyCommand
		}
	}
	return members
}

func etcdOptions(c *Cluster) []option {
	all := []option{
		{name: "endpoints", etcdctl: true, parser: withoutCredentials(endpoints(&c.Endpoints)), usage: "`URLs` of one or more members; turns the etcd tier on"},
		{name: "cacert", etcdctl: true, mayBeEmpty: true, parser: path(&c.CACert), usage: "CA bundle `file` that verifies the members"},
		{name: "cert", etcdctl: true, mayBeEmpty: true, parser: path(&c.Cert), usage: "client certificate `file`"},
		{name: "key", etcdctl: true, mayBeEmpty: true, parser: path(&c.Key), usage: "key `file` of the client certificate"},
		{name: "user", etcdctl: true, mayBeEmpty: true, parser: verbatim(&c.User), usage: "etcd user, as `name[:password]`"},
		{name: "password", etcdctl: true, mayBeEmpty: true, parser: verbatim(&c.Password), usage: "the user's `password`; RVOBSERVER_PASSWORD keeps it out of the process list"},
		{name: "insecure-skip-tls-verify", etcdctl: true, parser: boolean(&c.InsecureSkipTLSVerify), usage: "do not verify the members' certificates"},
		{name: "insecure-transport", etcdctl: true, defaultText: "true", parser: boolean(&c.InsecureTransport),
			usage: "without TLS flags, use plain text for endpoints that have no scheme"},
		{name: "discover", defaultText: "true", parser: boolean(&c.Discover), usage: "find the other members; --discover=false counts only the endpoints given"},
		{name: "watch-prefix", mayBeEmpty: true, parser: verbatim(&c.WatchPrefix), usage: "watch only the keys under this `prefix`"},
		{name: "etcd-prefix", defaultText: "/registry", parser: text(&c.EtcdPrefix), usage: "`prefix` under which kube-apiserver stores objects"},
		{name: "etcd-servers-overrides", parser: addresses(&c.Overrides), usage: "`list` of resources kept in another etcd, as group/resource#url;url"},

		// The rest have no usage, which hides them: they are here so that etcdctl's command lines work.
		{name: "discovery-srv", etcdctl: true, mayBeEmpty: true, parser: text(new(string))},
		{name: "insecure-discovery", parser: boolean(new(bool))},
	}
	for _, name := range []string{"dial-timeout", "command-timeout", "keepalive-time", "keepalive-timeout", "max-request-bytes", "max-recv-bytes"} {
		all = append(all, option{name: name, mayBeEmpty: true, parser: text(new(string))})
	}
	for i := range all {
		all[i].perCluster = true
	}
	return all
}

func remoteOptions(r *Remote) []option {
	return only(Check|Status, []option{
		{name: "server", parser: address(&r.URL), usage: "ask the service at this `URL` instead of the members"},
		{name: "server-token-file", parser: path(&r.TokenFile), usage: "`file` with a bearer token for the service"},
		{name: "server-cacert", parser: path(&r.CACert), usage: "CA bundle `file` that verifies the service"},
		{name: "server-cert", parser: path(&r.Cert), usage: "client certificate `file` for the service"},
		{name: "server-key", parser: path(&r.Key), usage: "key `file` of that certificate"},
	})
}

func servingOptions(s *Service) []option {
	return only(Serve, []option{
		{name: "listen", defaultText: "127.0.0.1:8379", parser: hostPort(&s.Listen), usage: "`address` to listen on; beyond loopback it needs authentication or --allow-anonymous"},
		{name: "max-timeout", defaultText: "60s", parser: duration(&s.MaxTimeout), usage: "longest `duration` that a caller may ask to wait"},
		{name: "max-waiting", defaultText: "2000", parser: count(&s.MaxWaiting), usage: "`number` of questions that may wait at once; GOMEMLIMIT lowers the default to fit"},
		{name: "max-history", defaultText: "256Mi", parser: mebibyteOrMore(&s.MaxHistory), usage: "one budget, in `bytes`, for the history of all members and clusters"},
		{name: "shutdown-timeout", defaultText: "60s", parser: duration(&s.ShutdownTimeout), usage: "`duration` that waiting questions get to finish after SIGTERM"},
	})
}

func accessOptions(s *Service) []option {
	return only(Serve, []option{
		{name: "tls-cert-file", parser: path(&s.TLSCert), usage: "serve HTTPS with this certificate `file`"},
		{name: "tls-private-key-file", parser: path(&s.TLSKey), usage: "key `file` of that certificate"},
		{name: "client-ca-file", parser: path(&s.ClientCA), usage: "admit callers whose certificate this CA `file` verifies"},
		{name: "token-auth-file", parser: path(&s.TokenAuth), usage: "admit callers with a token of this `file`, in kube-apiserver's format"},
		{name: "delegate-auth", parser: boolean(&s.DelegateAuth), usage: "have Kubernetes authenticate and authorize callers"},
		{name: "allow-anonymous", parser: boolean(&s.AllowAnonymous), usage: "admit anybody, on any address"},
	})
}

func only(commands Command, members []option) []option {
	for i := range members {
		members[i].commands = commands
	}
	return members
}
