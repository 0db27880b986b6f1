package config

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// Load reads the config file, if there is one, and returns the settings and the file's text.
func (l *Loader) Load() (Settings, []byte, error) {
	var file []byte
	if path := l.Path(); path != "" && l.flags["config"].Check() == nil {
		var err error
		if file, err = readFile(path); err != nil {
			return Settings{}, nil, err
		}
	}
	s, err := l.Resolve(file, nil)
	return s, file, err
}

// Resolve merges the sources by precedence, given the file's text and the ConfigMap's data.
// The error joins every mistake found. Calls must not overlap.
func (l *Loader) Resolve(file []byte, configMap map[string]string) (Settings, error) {
	var p problems
	flags := l.flagLayer(&p)
	top, named := l.parseFile(file, &p)
	s := Settings{Clusters: map[string]Cluster{}}
	s.given = merge(l.envLayer("ETCDCTL_", fromEtcdctl), top, l.envLayer("RVOBSERVER_", fromEnv), flags, l.configMapLayer(configMap, &p))

	// Report mistakes in the file even where a flag overrides the value.
	l.apply(top, new(Settings), new(Cluster), &p)
	l.apply(s.given, &s, &s.Top, &p)
	if l.reaches(s, DefaultCluster) {
		s.given = l.withKubeadm(s.given, &p)
		l.apply(s.given, new(Settings), &s.Top, &p)
		s.Top.finish(s.given, "", &p)
	}
	if s.Top.isSet() || len(named) == 0 {
		s.Clusters[DefaultCluster] = s.Top
	}
	for _, name := range slices.Sorted(maps.Keys(named)) {
		values := named[name]
		l.apply(values, new(Settings), new(Cluster), &p)
		// A named cluster inherits nothing, so that one cluster's address or password is never
		// used for another. Flags given with --cluster-name apply to that cluster.
		if name == s.ClusterName && l.command != Serve {
			values = merge(values, flags)
		}
		if l.reaches(s, name) {
			values = l.withKubeadm(values, &p)
		}
		var c Cluster
		l.apply(values, new(Settings), &c, &p)
		// Where kubeadm's folder was left unread, the keys are incomplete and cannot be judged together.
		if c.Kubeadm == "" || l.reaches(s, name) {
			c.finish(values, "cluster "+name+": ", &p)
		}
		if !c.isSet() && len(p) == 0 {
			p.addf("cluster %s: needs endpoints, kubeconfig, context, apiservers or kubeadm", name)
		}
		s.Clusters[name] = c
	}
	l.fitMemory(&s)
	l.validate(&s, &p)
	if err := p.err(); err != nil {
		return Settings{}, err
	}
	return s, nil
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

// apply parses values into s and c, and gives the other fields their defaults.
func (l *Loader) apply(values layer, s *Settings, c *Cluster, p *problems) {
	for _, o := range options(s, c) {
		v, given := values[o.name]
		if !given {
			if o.defaultText == "" {
				continue
			}
			v = value{texts: []string{o.defaultFor(l.command)}, origin: o.name}
		}
		text := l.textOf(o, v)
		if text == "" && !o.mayBeEmpty {
			p.addf("%s: %v", v.origin, errEmpty)
		} else if err := o.set(text); err != nil {
			p.addf("%s: %v", v.origin, err)
		}
	}
}

func (l *Loader) textOf(o option, v value) string {
	text := v.texts[len(v.texts)-1]
	switch o.shape {
	case verbatimShape:
		return text
	case listShape, perTierShape:
		text = strings.Join(v.texts, ",")
	}
	text = strings.TrimSpace(text)
	_, isSwitch := parseSwitch(text)
	if isPath := o.shape == pathShape || o.shape == switchOrPathShape && !isSwitch; !isPath || text == "" {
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
