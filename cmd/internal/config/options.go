package config

import (
	"cmp"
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
	Lock

	everyCommand = Check | Status | Serve | Diff | Lock
)

// options is the table of settings, with the defaults of that command, and bound to the fields of s.
func options(command Command, s *Settings) []Option {
	c, service, ignored := &s.Top, &s.Service, Text(new(string))
	timeout := "30s"
	if command == Serve {
		timeout = observer.DefaultTimeout.String()
	}
	return slices.Concat(
		group(Option{group: "Verdict", commands: Check | Status | Serve}, []Option{
			{Name: "timeout", live: true, defaultText: timeout, Parser: Duration(&s.Timeout),
				Usage: "how long a question may take, dialling included: a `duration`, or a number of seconds"},
			{Name: "quorum", live: true, Parser: quorum(&s.Quorum),
				Usage: "`votes` that each tier needs: all, majority, a number, " +
					"or as in etcd=majority,apiserver=all (default all)"},
			{Name: "min-members", commands: everyCommand, perCluster: true, Parser: minMembers(&c.MinMembers),
				Usage: "keep missing servers in the total, by `counts` such as etcd=3,apiserver=2"},
			{Name: "max-lag", commands: Serve | Status, live: true, defaultText: "5s", Parser: Duration(&s.MaxLag),
				Usage: "`duration` by which a server may lag and count as healthy"},
		}),
		group(Option{group: "kubeadm"}, []Option{
			{Name: "kubeadm", perCluster: true, Parser: kubeadm(&c.Kubeadm),
				Usage: "on a control-plane node, take the settings of both tiers from " + kubeadmFolder +
					", or with --kubeadm=DIR from that folder"},
		}),
		group(Option{group: "etcd", perCluster: true}, []Option{
			{Name: "endpoints", etcdctl: true, Parser: withoutCredentials(endpoints(&c.Endpoints)),
				Usage: "`URLs` of one or more etcd members; turns the etcd tier on"},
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
			{Name: "discovery-srv", etcdctl: true, mayBeEmpty: true, Parser: ignored},
			{Name: "insecure-discovery", Parser: Switch(new(bool))},
			{Name: "dial-timeout", Parser: ignored, mayBeEmpty: true},
			{Name: "command-timeout", Parser: ignored, mayBeEmpty: true},
			{Name: "keepalive-time", Parser: ignored, mayBeEmpty: true},
			{Name: "keepalive-timeout", Parser: ignored, mayBeEmpty: true},
			{Name: "max-request-bytes", Parser: ignored, mayBeEmpty: true},
			{Name: "max-recv-bytes", Parser: ignored, mayBeEmpty: true},
		}),
		group(Option{group: "kube-apiserver", perCluster: true}, []Option{
			{Name: "kubeconfig", Parser: path(&c.Kubeconfig),
				Usage: "kubeconfig `file`; turns the apiserver tier on"},
			{Name: "context", Parser: Text(&c.Context),
				Usage: "`name` of the kubeconfig's context; turns the apiserver tier on"},
			{Name: "apiservers", Parser: addresses(&c.APIServers),
				Usage: "`URLs` of the replicas (default: discover them)"},
			{Name: "resource", Parser: list(&c.Resources),
				Usage: "`resource` to look at, as kubectl spells it: cm, deployments.apps, all; repeatable. " +
					"'*' is every one, and the default of check latest, status and diff"},
		}),
		group(Option{group: "Canary", commands: Check | Serve}, []Option{
			{Name: "canary-interval", commands: Serve, live: true, Parser: durationOrZero(&s.CanaryInterval),
				Usage: "make a test write and wait for it, once in this `duration` (default: never)"},
			{Name: "canary-prefix", perCluster: true, defaultText: "/rvobserver/canary/", Parser: Text(&c.CanaryPrefix),
				Usage: "`prefix` of the canary's etcd key"},
			{Name: "canary-namespace", perCluster: true, Parser: Text(&c.CanaryNamespace),
				Usage: "`namespace` of the canary's Lease (default: the context's)"},
		}),
		group(Option{group: "Scrub"}, []Option{
			{Name: "scrub-interval", commands: Serve, live: true, defaultText: "1h", Parser: durationOrZero(&s.ScrubInterval),
				Usage: "compare all that the servers hold, as diff does, once in this `duration`; 0 for never"},
		}),
		group(Option{group: "Service", commands: Check | Status}, []Option{
			{Name: "server", Parser: address(&s.Remote.URL),
				Usage: "ask the service at this `URL`, and not the cluster itself"},
			{Name: "server-token-file", Parser: path(&s.Remote.TokenFile),
				Usage: "`file` with a bearer token for the service"},
			{Name: "server-cacert", Parser: path(&s.Remote.CACert),
				Usage: "CA bundle `file` that verifies the service"},
			{Name: "server-cert", Parser: path(&s.Remote.Cert), Usage: "client certificate `file` for the service"},
			{Name: "server-key", Parser: path(&s.Remote.Key), Usage: "key `file` of that certificate"},
		}),
		group(Option{group: "Serving", commands: Serve}, []Option{
			{Name: "listen", defaultText: "127.0.0.1:8379", Parser: hostPort(&service.Listen),
				Usage: "`address` to listen on; beyond loopback it needs authentication or --allow-anonymous"},
			{Name: "max-timeout", defaultText: "60s", Parser: Duration(&service.MaxTimeout),
				Usage: "longest `duration` that a caller may ask to wait"},
			{Name: "max-waiting", defaultText: "2000", Parser: Count(&service.MaxWaiting, 1),
				Usage: "`number` of questions that may wait at once; GOMEMLIMIT lowers the default to fit"},
			{Name: "max-history", defaultText: "256Mi", Parser: Bytes(&service.MaxHistory, "1Mi"),
				Usage: "one budget, in `bytes`, for the history of all servers and clusters; at least 1Mi"},
			{Name: "shutdown-timeout", defaultText: "60s", Parser: Duration(&service.ShutdownTimeout),
				Usage: "`duration` that waiting questions get to finish after SIGTERM"},
		}),
		group(Option{group: "Access", commands: Serve}, []Option{
			{Name: "tls-cert-file", Parser: path(&service.TLSCert), Usage: "serve HTTPS with this certificate `file`"},
			{Name: "tls-private-key-file", Parser: path(&service.TLSKey), Usage: "key `file` of that certificate"},
			{Name: "client-ca-file", Parser: path(&service.ClientCA),
				Usage: "admit callers whose certificate this CA `file` verifies"},
			{Name: "token-auth-file", Parser: path(&service.TokenAuth),
				Usage: "admit callers with a token of this `file`, in kube-apiserver's format"},
			{Name: "delegate-auth", Parser: Switch(&service.DelegateAuth),
				Usage: "have Kubernetes authenticate and authorize callers"},
			{Name: "allow-anonymous", Parser: Switch(&service.AllowAnonymous), Usage: "admit anybody, on any address"},
			{Name: "allow-plaintext", commands: Check | Status | Serve, Parser: Switch(&s.AllowPlaintext),
				Usage: "let tokens travel without TLS beyond loopback, where a mesh or proxy encrypts them"},
		}),
		group(Option{group: "Settings", commands: Serve}, []Option{
			{Name: "cluster-name", commands: Check | Status | Diff | Lock, Parser: Text(&s.ClusterName),
				Usage: "`name` of a cluster of the config file, or of the service"},
			{Name: "configmap", Parser: configMap(service),
				Usage: "ConfigMap whose settings beat all others, live, as `namespace/name`"},
			{Name: "log-level", live: true, defaultText: "info", Parser: logLevel(&s.LogLevel),
				Usage: "least `level` to log: debug, info, warn or error"},
			{Name: "log-format", defaultText: "json", Parser: OneOf(&s.LogFormat, logging.JSON, logging.Console),
				Usage: "`format` of the log: json or console"},
		}),
	)
}

// group gives each of the members the heading of common, and its commands and perCluster unless it has its own.
func group(common Option, members []Option) []Option {
	for i := range members {
		o := &members[i]
		o.group, o.perCluster = common.group, o.perCluster || common.perCluster
		o.commands = cmp.Or(o.commands, common.commands, everyCommand)
	}
	return members
}
