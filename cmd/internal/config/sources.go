package config

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// The annotations that flags carry for help and completion.
const (
	GroupAnnotation   = "rvobserver/group"
	ChoicesAnnotation = "rvobserver/choices"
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
	// set holds all the command's flags, and flags those that are settings.
	set     *pflag.FlagSet
	flags   map[string]*Flag
	options map[string]option
	// open opens kubeadm's files, and nodes holds the settings that each of its folders gave.
	open  func(path string) (fs.File, error)
	nodes map[string]layer
}

// Flag keeps what was typed, to be validated later. A parser's own error would stop
// at the first mistake, and would print a password.
type Flag struct {
	Texts       []string
	defaultText string
	isBool      bool
}

// AddFlag defines a flag of the given help group.
func AddFlag(set *pflag.FlagSet, group, name, shorthand, usage string) *Flag {
	f := new(Flag)
	set.VarPF(f, name, shorthand, usage).Annotations = map[string][]string{GroupAnnotation: {group}}
	return f
}

// Set records one use of the flag.
func (f *Flag) Set(text string) error {
	f.Texts = append(f.Texts, text)
	return nil
}

func (f *Flag) String() string { return f.defaultText }

// Type tells help whether the flag takes a value.
func (f *Flag) Type() string {
	if f.isBool {
		return "bool"
	}
	return "value"
}

// Check refuses what an unset shell variable leaves behind: nothing, or the next flag.
func (f *Flag) Check() error {
	for _, text := range f.Texts {
		if strings.TrimSpace(text) == "" {
			return errEmpty
		}
		if strings.HasPrefix(text, "--") {
			return errors.New("has another flag for its value: is a shell variable unset?")
		}
	}
	return nil
}

var errEmpty = errors.New("is empty: give a value, or leave it out")

// NewLoader defines the command's settings as flags of set.
func NewLoader(command Command, set *pflag.FlagSet, getenv func(string) string) *Loader {
	l := &Loader{command: command, getenv: getenv, set: set, flags: map[string]*Flag{}, options: map[string]option{}, open: openFile, nodes: map[string]layer{}}
	for _, o := range options(new(Settings), new(Cluster)) {
		l.options[o.name] = o
		if o.commands&command == 0 {
			continue
		}
		f := AddFlag(set, o.group, o.name, "", o.usage)
		f.defaultText, f.isBool = o.defaultFor(command), o.shape == boolShape || o.shape == switchOrPathShape
		l.flags[o.name] = f
		defined := set.Lookup(o.name)
		defined.DefValue, defined.Hidden, defined.Annotations[ChoicesAnnotation] = f.defaultText, o.usage == "", o.choices
		if f.isBool {
			defined.NoOptDefVal = "true"
		}
	}
	l.flags["config"] = AddFlag(set, "Settings", "config", "", "YAML `file` whose keys are the names of flags")
	return l
}

// Path is the config file's name, or empty.
func (l *Loader) Path() string {
	if texts := l.flags["config"].Texts; len(texts) > 0 {
		return texts[len(texts)-1]
	}
	return l.getenv(variable("RVOBSERVER_", "config"))
}

// isFlagOnly reports whether the command has this flag, and no command takes it as a setting.
// Such a flag is about one run: a stale variable or key would change what every later one means.
func (l *Loader) isFlagOnly(name string) bool {
	_, isSetting := l.options[name]
	return !isSetting && l.flags[name] == nil && l.set.Lookup(name) != nil
}

func variable(prefix, name string) string {
	return prefix + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

func (l *Loader) flagLayer(p *problems) layer {
	values := layer{}
	for _, name := range slices.Sorted(maps.Keys(l.flags)) {
		f, o := l.flags[name], l.options[name]
		if err := f.Check(); err != nil && name != "password" && (!o.mayBeEmpty || !errors.Is(err, errEmpty)) {
			p.addf("--%s: %v", name, err)
		} else if len(f.Texts) > 0 && name != "config" {
			values[name] = value{texts: f.Texts, source: fromFlag, origin: "--" + name}
		}
	}
	return values
}

// envLayer looks up known names only, so that other variables with the prefix,
// such as those Kubernetes sets for a Service named rvobserver, do no harm.
func (l *Loader) envLayer(prefix string, from source) layer {
	values := layer{}
	for name, o := range l.options {
		text := l.getenv(variable(prefix, name))
		if text != "" && o.commands&l.command != 0 && (from != fromEtcdctl || o.etcdctl) {
			values[name] = value{texts: []string{text}, source: from, origin: variable(prefix, name)}
		}
	}
	return values
}

func (l *Loader) configMapLayer(data map[string]string, p *problems) layer {
	live := l.names(func(o option) bool { return o.live })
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

func (l *Loader) names(keep func(option) bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(l.options)), func(name string) bool { return !keep(l.options[name]) })
}

// problems collects mistakes, so that all are reported at once.
type problems []string

func (p *problems) addf(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); len(*p) < 50 && !slices.Contains(*p, text) {
		*p = append(*p, text)
	}
}

func (p *problems) err() error {
	errs := make([]error, len(*p))
	for i, text := range *p {
		errs[i] = errors.New(text)
	}
	return errors.Join(errs...)
}
