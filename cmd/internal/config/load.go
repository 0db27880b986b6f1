package config

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// Load reads the config file, if there is one, and returns the settings and the file's text.
func (l *Loader) Load() (_ Settings, file []byte, err error) {
	if path := l.Path(); path != "" && l.configFlag.check() == nil {
		if file, err = readFile(path); err != nil {
			return Settings{}, nil, err
		}
	}
	s, err := l.Resolve(file, nil)
	return s, file, err
}

// Resolve merges the sources by precedence, given the file's text and the ConfigMap's data.
// The error lists every mistake found. Calls must not overlap.
func (l *Loader) Resolve(file []byte, configMap map[string]string) (Settings, error) {
	var p problems
	if err := l.configFlag.check(); err != nil {
		p.addf("--config: %v", err)
	}
	flags := l.flagLayer(&p)
	top, named := l.parseFile(file, &p)
	etcdctl, env := l.envLayer("ETCDCTL_", fromEtcdctl), l.envLayer("RVOBSERVER_", fromEnv)
	given := merge(etcdctl, top, env, flags, l.configMapLayer(configMap, &p))

	// Report mistakes in the file even where a flag overrides the value.
	l.parse(top, &p)
	s := l.parse(given, &p)
	if l.reaches(s, DefaultCluster) {
		given = l.withKubeadm(given, &p)
		s.Top = l.parse(given, &p).Top
		s.Top.finish(given, "", &p)
	}
	s.given, s.Clusters = given, map[string]Cluster{}
	if s.Top.isSet() || len(named) == 0 {
		s.Clusters[DefaultCluster] = s.Top
	}
	for _, name := range slices.Sorted(maps.Keys(named)) {
		s.Clusters[name] = l.namedCluster(s, name, named[name], flags, &p)
	}
	l.fitMemory(&s)
	l.validate(&s, &p)
	if err := p.err(); err != nil {
		return Settings{}, err
	}
	return s, nil
}

// namedCluster inherits nothing, so that one cluster's address or password is never used for another.
// Only the flags given with --cluster-name apply to it.
func (l *Loader) namedCluster(s Settings, name string, values, flags layer, p *problems) Cluster {
	l.parse(values, p)
	if name == s.ClusterName && l.command != Serve {
		values = merge(values, flags)
	}
	reached := l.reaches(s, name)
	if reached {
		values = l.withKubeadm(values, p)
	}
	c := l.parse(values, p).Top
	// Where kubeadm's folder was left unread, the keys are incomplete and cannot be judged together.
	if reached || c.Kubeadm == "" {
		c.finish(values, "cluster "+name+": ", p)
	}
	if !c.isSet() && len(*p) == 0 {
		p.addf("cluster %s: needs endpoints, kubeconfig, context, apiservers or kubeadm", name)
	}
	return c
}

// reaches reports whether the command itself connects to the cluster of that name.
func (l *Loader) reaches(s Settings, cluster string) bool {
	return l.command == Serve || s.Remote.URL == "" && cmp.Or(s.ClusterName, DefaultCluster) == cluster
}

func merge(layers ...layer) layer {
	all := layer{}
	for _, values := range layers {
		maps.Copy(all, values)
	}
	return all
}

// parse reads values into the settings of the top level, and gives the others their defaults.
func (l *Loader) parse(values layer, p *problems) (s Settings) {
	for _, o := range options(l.command, &s) {
		v, given := values[o.Name]
		if !given {
			if o.defaultText == "" {
				continue
			}
			v = value{texts: []string{o.defaultText}, origin: o.Name}
		}
		if text := l.textOf(o, v); text == "" && !o.mayBeEmpty {
			p.addf("%s: %v", v.origin, errEmpty)
		} else if err := o.Read(text); err != nil {
			p.addf("%s: %v", v.origin, err)
		}
	}
	s.Top.EtcdServers = l.etcdServers[s.Top.Kubeadm]
	return s
}

// textOf joins a list, and completes a path.
func (l *Loader) textOf(o Option, v value) string {
	text := v.texts[len(v.texts)-1]
	if o.isList() {
		text = strings.Join(v.texts, ",")
	}
	text = o.trim(text)
	_, isSwitch := parseSwitch(text)
	if isPath := o.Shape == pathShape || o.Shape == switchOrPathShape && !isSwitch; !isPath || text == "" {
		return text
	}
	if rest, ok := strings.CutPrefix(text, "~/"); ok && l.getenv("HOME") != "" {
		return filepath.Join(l.getenv("HOME"), rest)
	}
	if v.source == fromFile && !filepath.IsAbs(text) {
		return filepath.Join(filepath.Dir(l.Path()), text)
	}
	return text
}
