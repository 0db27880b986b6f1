package config

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// source is where a value came from. A later one overrides an earlier one.
type source int

const (
	fromDefault source = iota
	fromKubeadm
	fromEtcdctl
	fromFile
	fromEnv
	fromFlag
	fromConfigMap
)

type value struct {
	texts  []string
	source source
	// origin is how an error points at it: "--timeout", or "a.yaml:3: timeout".
	origin string
}

type layer map[string]value

// Loader gathers the settings of one command.
type Loader struct {
	// MemoryLimit is GOMEMLIMIT in bytes, or zero.
	MemoryLimit int64

	command Command
	getenv  func(string) string
	// set holds all the command's flags, flags those that are settings, and configFlag is --config.
	set        *pflag.FlagSet
	flags      Flags
	configFlag *flag
	// options holds the settings of every command, since they share a file.
	options map[string]Option
	// open opens kubeadm's files, and nodes holds the settings that each of its folders gave.
	open  func(path string) (fs.File, error)
	nodes map[string]layer
	// etcdServers holds, for each folder, which members the replica of its host uses.
	etcdServers map[string][]tier.EtcdServers
}

// NewLoader defines the command's settings as flags of set.
func NewLoader(command Command, set *pflag.FlagSet, getenv func(string) string) *Loader {
	l := &Loader{
		command: command, getenv: getenv, set: set,
		options: map[string]Option{}, open: openFile, nodes: map[string]layer{}, etcdServers: map[string][]tier.EtcdServers{},
	}
	for _, o := range options(command, new(Settings)) {
		l.options[o.Name] = o
		if o.commands&command != 0 {
			l.flags = append(l.flags, Define(set, o.group, o)...)
		}
	}
	l.configFlag = Define(set, "Settings", Option{Name: "config", Usage: "YAML `file` whose keys are the names of flags"})[0]
	return l
}

// Path is the config file's name, or empty.
func (l *Loader) Path() string {
	if texts := l.configFlag.texts; len(texts) > 0 {
		return texts[len(texts)-1]
	}
	return l.getenv("RVOBSERVER_CONFIG")
}

// isFlagOnly reports whether the command has this flag, and no command takes it as a setting.
// Such a flag is about one run: a stale variable or key would change what every later one means.
func (l *Loader) isFlagOnly(name string) bool {
	_, isSetting := l.options[name]
	return !isSetting && name != "config" && l.set.Lookup(name) != nil
}

func variable(prefix, name string) string {
	return prefix + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

func (l *Loader) flagLayer(p *problems) layer {
	values := layer{}
	for _, f := range l.flags {
		if err := f.check(); err != nil {
			p.addf("--%s: %v", f.Name, err)
		} else if len(f.texts) > 0 {
			values[f.Name] = value{texts: f.texts, source: fromFlag, origin: "--" + f.Name}
		}
	}
	return values
}

// envLayer looks up known names only, so that other variables with the prefix,
// such as those Kubernetes sets for a Service named rvobserver, do no harm.
func (l *Loader) envLayer(prefix string, from source) layer {
	values := layer{}
	for _, f := range l.flags {
		name := variable(prefix, f.Name)
		if text := l.getenv(name); text != "" && (from != fromEtcdctl || f.etcdctl) {
			values[f.Name] = value{texts: []string{text}, source: from, origin: name}
		}
	}
	return values
}

func (l *Loader) configMapLayer(data map[string]string, p *problems) layer {
	live := l.names(func(o Option) bool { return o.live })
	values := layer{}
	for _, key := range slices.Sorted(maps.Keys(data)) {
		if !slices.Contains(live, key) {
			p.addf("ConfigMap: %s; it may hold %s", unknown(key, live), strings.Join(live, ", "))
			continue
		}
		values[key] = value{texts: []string{data[key]}, source: fromConfigMap, origin: "ConfigMap: " + key}
	}
	return values
}

func (l *Loader) names(keep func(Option) bool) []string {
	all := slices.Sorted(maps.Keys(l.options))
	return slices.DeleteFunc(all, func(name string) bool { return !keep(l.options[name]) })
}

// problems collects mistakes, so that all are reported at once.
type problems []string

func (p *problems) addf(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); len(*p) < 50 && !slices.Contains(*p, text) {
		*p = append(*p, text)
	}
}

func (p *problems) err() error {
	if len(*p) == 0 {
		return nil
	}
	return errors.New(strings.Join(*p, "\n"))
}
