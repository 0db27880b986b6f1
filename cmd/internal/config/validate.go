package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/rvobserver/rvobserver/internal/core/resource"
)

// finish checks the connection keys against each other, and splits name:password as etcdctl does.
func (c *Cluster) finish(values layer, where string, p *problems) {
	userWins := c.Password == "" || values["user"].source > values["password"].source
	if name, password, ok := strings.Cut(c.User, ":"); ok && userWins {
		c.User, c.Password = name, Secret(password)
	}
	if srv, ok := values["discovery-srv"]; ok && srv.texts[0] != "" && srv.source >= values["endpoints"].source {
		p.addf("%s: DNS discovery is not supported: give any one member with --endpoints, and the others are found", srv.origin)
	}
	// An empty entry may be an unset shell variable, which without discovery would leave a member unchecked.
	if v := values["endpoints"]; !c.Discover && v.source != fromEtcdctl && slices.Contains(c.Endpoints, "") {
		p.addf("%s: has an empty entry, and with --discover=false only those given are counted: want one comma between them", v.origin)
	}
	c.Endpoints = slices.DeleteFunc(c.Endpoints, func(e string) bool { return e == "" })
	if len(c.Endpoints) == 0 {
		refuseEtcdFlags(values, p)
		return
	}
	if c.User != "" && c.Password == "" {
		p.addf("%s: needs a password: give name:password, or set password beside it", values["user"].origin)
	}
	if c.User == "" && c.Password != "" && values["password"].source != fromEtcdctl {
		p.addf("%s: needs a user: give --user, or set user beside it", values["password"].origin)
	}
	if c.Key != "" && c.Cert == "" && values["key"].source == fromFlag {
		p.addf("--key: is the key file of the client certificate, and needs --cert; the etcd key that was written is --etcd-key")
	} else {
		requireBoth(c.Cert, c.Key, where+"cert and key", p)
	}
}

// refuseEtcdFlags is for a cluster without endpoints, where they most likely mean that --endpoints was forgotten.
func refuseEtcdFlags(values layer, p *problems) {
	for _, name := range []string{"cacert", "cert", "key", "user", "discover", "watch-prefix", "etcd-servers-overrides"} {
		// After another mistake, the endpoints may only be unreadable.
		if v := values[name]; v.source == fromFlag && v.texts[0] != "" && len(*p) == 0 {
			p.addf("%s: is for etcd, but no member is given: add --endpoints", v.origin)
		}
	}
}

func requireBoth(a, b, names string, p *problems) {
	if (a == "") != (b == "") {
		p.addf("%s go together: give both", names)
	}
}

func (l *Loader) validate(s *Settings, p *problems) {
	l.refusePluralTypos(s, p)
	l.refuseUnreadVariables(p)
	if l.command == Serve {
		s.validateService(p)
		return
	}
	l.refuseUnusedFlags(s, p)
	if s.Remote.URL != "" {
		requireBoth(s.Remote.Cert, s.Remote.Key, "server-cert and server-key", p)
		return
	}
	s.ClusterName = cmp.Or(s.ClusterName, DefaultCluster)
	if _, ok := s.Clusters[s.ClusterName]; !ok && len(*p) == 0 {
		p.addf("--cluster-name: there is no cluster %.60q: want one of %s", s.ClusterName, strings.Join(s.ClusterNames(), ", "))
	}
}

// refuseUnreadVariables catches a variable named after a flag that has none. To ignore it would weaken the check.
func (l *Loader) refuseUnreadVariables(p *problems) {
	l.set.VisitAll(func(f *pflag.Flag) {
		if env := variable("RVOBSERVER_", f.Name); l.isFlagOnly(f.Name) && l.getenv(env) != "" {
			p.addf("%s: is not read from the environment: unset it, and give --%s", env, f.Name)
		}
	})
}

// refusePluralTypos catches a list's variable with an S too many or too few. To ignore
// RVOBSERVER_RESOURCES would leave out a tier, and RVOBSERVER_MIN_MEMBER a stopped member.
func (l *Loader) refusePluralTypos(s *Settings, p *problems) {
	for _, f := range l.flags {
		right := variable("RVOBSERVER_", f.Name)
		wrong, plural := strings.CutSuffix(right, "S")
		if !plural {
			wrong += "S"
		}
		if f.isList() && l.getenv(wrong) != "" && s.given[f.Name].source < fromEnv && s.Remote.URL == "" {
			p.addf("%s: is not a setting (did you mean %s?)", wrong, right)
		}
	}
}

// refuseUnusedFlags names the flags that would do nothing, with a service or without one.
func (l *Loader) refuseUnusedFlags(s *Settings, p *problems) {
	server, remote := s.given["server"]
	for _, name := range slices.Sorted(maps.Keys(s.given)) {
		ownedByService := l.options[name].perCluster && name != "resource" ||
			l.command == Status && (name == "resource" || name == "quorum" || name == "max-lag")
		switch {
		case !s.FromFlag(name):
		case remote && ownedByService:
			p.addf("--%s: has no effect with %s, since the service has its own settings: leave one of them out", name, server.origin)
		case !remote && strings.HasPrefix(name, "server-") && !l.set.Changed("server"):
			p.addf("--%s: needs --server", name)
		}
	}
}

func (s *Settings) validateService(p *problems) {
	requireBoth(s.Service.TLSCert, s.Service.TLSKey, "tls-cert-file and tls-private-key-file", p)
	for _, name := range s.ClusterNames() {
		if slices.Contains(s.Clusters[name].Resources, resource.Every) {
			p.addf("resource: * is for check and status, since the service would watch everything for good: " +
				"name the resources, or a category such as all")
		}
	}
	limit := s.Service.MaxTimeout
	if timeout, given := s.given["timeout"]; !given {
		s.Timeout = min(s.Timeout, limit)
	} else if limit > 0 && s.Timeout > limit {
		p.addf("%s: %v is above max-timeout, %v", timeout.origin, s.Timeout, limit)
	}
}
