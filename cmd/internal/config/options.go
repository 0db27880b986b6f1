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

// options is the table of settings, with the defaults of that command, and bound to the fields of s and c.
func options(command Command, s *Settings, c *Cluster) []Option {
	timeout := "30s"
	if command == Serve {
		timeout = observer.DefaultTimeout.String()
	}
	return slices.Concat(
		group("Verdict", []Option{
			{Name: "timeout", commands: Check | Status | Serve, live: true, defaultText: timeout, Parser: Duration(&s.Timeout),
				Usage: "how long a question may take, dialling included: a `duration`, or a number of seconds"},
			{Name: "quorum", commands: Check | Status | Serve, live: true, Parser: quorum(&s.Quorum),
				Usage: "`votes` that each tier needs: all, majority, a number, or as in etcd=majority,apiserver=all (default all)"},
			{Name: "min-members", perCluster: true, Parser: minMembers(&c.MinMembers),
				Usage: "keep missing members in the total, by `counts` such as etcd=3,apiserver=2"},
			{Name: "max-lag", commands: Serve | Status, live: true, defaultText: "5s", Parser: Duration(&s.MaxLag),
				Usage: "`duration` by which a member may lag and count as healthy"},
		}),
		group("kubeadm", []Option{
			{Name: "kubeadm", perCluster: true, Parser: kubeadm(&c.Kubeadm),
				Usage: "on a control-plane node, take the settings of both tiers from " + kubeadmFolder +
					", or with --kubeadm=DIR from that folder"},
		}),
		group("etcd", etcdOptions(c)),
		group("kube-apiserver", []Option{
			{Name: "kubeconfig", perCluster: true, Parser: path(&c.Kubeconfig),
				Usage: "kubeconfig `file`; turns the apiserver tier on"},
			{Name: "context", perCluster: true, Parser: Text(&c.Context),
				Usage: "`name` of the kubeconfig's context; turns the apiserver tier on"},
			{Name: "apiservers", perCluster: true, Parser: addresses(&c.APIServers),
				Usage: "`URLs` of the replicas (default: discover them)"},
			{Name: "resource", perCluster: true, Parser: list(&c.Resources),
				Usage: "`resource` to look at, as kubectl spells it: cm, deployments.apps, all; repeatable. " +
					"'*' is every one, and the default of check latest, status and diff"},
		}),
		group("Canary", []Option{
			{Name: "canary-interval", commands: Serve, live: true, Parser: durationOrZero(&s.CanaryInterval),
				Usage: "make a write and gate it once in this `duration` (default: never)"},
			{Name: "canary-prefix", commands: Check | Serve, perCluster: true, defaultText: "/rvobserver/canary/", Parser: Text(&c.CanaryPrefix),
				Usage: "`prefix` of the canary's etcd key"},
			{Name: "canary-namespace", commands: Check | Serve, perCluster: true, Parser: Text(&c.CanaryNamespace),
				Usage: "`namespace` of the canary's Lease (default: the context's)"},
		}),
		group("Scrub", []Option{
			{Name: "scrub-interval", commands: Serve, live: true, Parser: durationOrZero(&s.ScrubInterval),
				Usage: "compare all that the members hold, as diff does, once in this `duration` (default: never)"},
		}),
		group("Service", remoteOptions(&s.Remote)),
		group("Serving", servingOptions(&s.Service)),
		group("Access", accessOptions(&s.Service)),
		group("Access", []Option{
			{Name: "allow-plaintext", commands: Check | Status | Serve, Parser: Switch(&s.AllowPlaintext),
				Usage: "let tokens travel without TLS beyond loopback, where a mesh or proxy encrypts them"},
		}),
		group("Settings", []Option{
			{Name: "cluster-name", commands: Check | Status | Diff, Parser: Text(&s.ClusterName),
				Usage: "`name` of a cluster of the config file, or of the service"},
			{Name: "configmap", commands: Serve, Parser: configMap(&s.Service),
				Usage: "ConfigMap whose settings beat all others, live, as `namespace/name`"},
			{Name: "log-level", commands: Serve, live: true, defaultText: "info", Parser: logLevel(&s.LogLevel),
				Usage: "least `level` to log: debug, info, warn or error"},
			{Name: "log-format", commands: Serve, defaultText: string(logging.JSON), Parser: OneOf(&s.LogFormat, logging.JSON, logging.Console),
				Usage: "`format` of the log: json or console"},
		}),
	)
}

func group(title string, members []Option) []Option {
	for i := range members {
		members[i].group = title
		if members[i].commands == 0 {
			members[i].commands = everyCommand
		}
	}
	return members
}

func etcdOptions(c *Cluster) []Option {
	all := []Option{
		{Name: "endpoints", etcdctl: true, Parser: withoutCredentials(endpoints(&c.Endpoints)),
			Usage: "`URLs` of one or more members; turns the etcd tier on"},
		{Name: "cacert", etcdctl: true, mayBeEmpty: true, Parser: path(&c.CACert),
			Usage: "CA bundle `file` that verifies the members"},
		{Name: "cert", etcdctl: true, mayBeEmpty: true, Parser: path(&c.Cert), Usage: "client certificate `file`"},
		{Name: "key", etcdctl: true, mayBeEmpty: true, Parser: path(&c.Key),
			Usage: "key `file` of the client certificate"},
		{Name: "user", etcdctl: true, mayBeEmpty: true, Parser: Verbatim(&c.User),
			Usage: "etcd user, as `name[:password]`"},
		{Name: "password", etcdctl: true, mayBeEmpty: true, Parser: Verbatim(&c.Password),
			Usage: "the user's `password`; RVOBSERVER_PASSWORD keeps it out of the process list"},
		{Name: "insecure-skip-tls-verify", etcdctl: true, Parser: Switch(&c.InsecureSkipTLSVerify),
			Usage: "do not verify the members' certificates"},
		{Name: "insecure-transport", etcdctl: true, defaultText: "true", Parser: Switch(&c.InsecureTransport),
			Usage: "without TLS flags, use plain text for endpoints that have no scheme"},
		{Name: "discover", defaultText: "true", Parser: Switch(&c.Discover),
			Usage: "find the other members; --discover=false counts only the endpoints given"},
		{Name: "watch-prefix", mayBeEmpty: true, Parser: Verbatim(&c.WatchPrefix),
			Usage: "watch only the keys under this `prefix`"},
		{Name: "etcd-prefix", defaultText: "/registry", Parser: Text(&c.EtcdPrefix),
			Usage: "`prefix` under which kube-apiserver stores objects"},
		{Name: "etcd-servers-overrides", Parser: addresses(&c.Overrides),
			Usage: "`list` of resources kept in another etcd, as group/resource#url;url"},

		// The rest have no usage, which hides them: they are here so that etcdctl's command lines work.
		{Name: "discovery-srv", etcdctl: true, mayBeEmpty: true, Parser: Text(new(string))},
		{Name: "insecure-discovery", Parser: Switch(new(bool))},
	}
	for _, name := range []string{
		"dial-timeout", "command-timeout", "keepalive-time", "keepalive-timeout", "max-request-bytes", "max-recv-bytes",
	} {
		all = append(all, Option{Name: name, mayBeEmpty: true, Parser: Text(new(string))})
	}
	for i := range all {
		all[i].perCluster = true
	}
	return all
}

func remoteOptions(r *Remote) []Option {
	return only(Check|Status, []Option{
		{Name: "server", Parser: address(&r.URL), Usage: "ask the service at this `URL` instead of the members"},
		{Name: "server-token-file", Parser: path(&r.TokenFile), Usage: "`file` with a bearer token for the service"},
		{Name: "server-cacert", Parser: path(&r.CACert), Usage: "CA bundle `file` that verifies the service"},
		{Name: "server-cert", Parser: path(&r.Cert), Usage: "client certificate `file` for the service"},
		{Name: "server-key", Parser: path(&r.Key), Usage: "key `file` of that certificate"},
	})
}

func servingOptions(s *Service) []Option {
	return only(Serve, []Option{
		{Name: "listen", defaultText: "127.0.0.1:8379", Parser: hostPort(&s.Listen),
			Usage: "`address` to listen on; beyond loopback it needs authentication or --allow-anonymous"},
		{Name: "max-timeout", defaultText: "60s", Parser: Duration(&s.MaxTimeout),
			Usage: "longest `duration` that a caller may ask to wait"},
		{Name: "max-waiting", defaultText: "2000", Parser: Count(&s.MaxWaiting, 1),
			Usage: "`number` of questions that may wait at once; GOMEMLIMIT lowers the default to fit"},
		{Name: "max-history", defaultText: "256Mi", Parser: Bytes(&s.MaxHistory, "1Mi"),
			Usage: "one budget, in `bytes`, for the history of all members and clusters"},
		{Name: "shutdown-timeout", defaultText: "60s", Parser: Duration(&s.ShutdownTimeout),
			Usage: "`duration` that waiting questions get to finish after SIGTERM"},
	})
}

func accessOptions(s *Service) []Option {
	return only(Serve, []Option{
		{Name: "tls-cert-file", Parser: path(&s.TLSCert), Usage: "serve HTTPS with this certificate `file`"},
		{Name: "tls-private-key-file", Parser: path(&s.TLSKey), Usage: "key `file` of that certificate"},
		{Name: "client-ca-file", Parser: path(&s.ClientCA),
			Usage: "admit callers whose certificate this CA `file` verifies"},
		{Name: "token-auth-file", Parser: path(&s.TokenAuth),
			Usage: "admit callers with a token of this `file`, in kube-apiserver's format"},
		{Name: "delegate-auth", Parser: Switch(&s.DelegateAuth),
			Usage: "have Kubernetes authenticate and authorize callers"},
		{Name: "allow-anonymous", Parser: Switch(&s.AllowAnonymous), Usage: "admit anybody, on any address"},
	})
}

func only(commands Command, members []Option) []Option {
	for i := range members {
		members[i].commands = commands
	}
	return members
}
