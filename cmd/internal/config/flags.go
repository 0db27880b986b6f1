package config

import (
	"errors"
	"strings"

	"github.com/spf13/pflag"
)

// The annotations that flags carry for help, completion and the reference.
const (
	GroupAnnotation   = "rvobserver/group"
	ChoicesAnnotation = "rvobserver/choices"
	// SettingAnnotation says what kind of setting a flag is, and is empty for any other flag.
	SettingAnnotation = "rvobserver/setting"
)

// Option describes a flag. One that is in the table of settings is also a variable and a key of the same name.
type Option struct {
	// A flag without Usage is hidden.
	Name, Shorthand, Usage string
	Parser
	// Once refuses a second use of the flag, which would otherwise win.
	Once bool

	// The rest is for settings.
	defaultText string
	group       string
	commands    Command
	perCluster  bool // it may appear under clusters
	live        bool // serve follows it, and the ConfigMap may set it
	etcdctl     bool // ETCDCTL_ sets it too
	// mayBeEmpty is for settings whose absence cannot weaken a check or open the service.
	mayBeEmpty bool
}

func (o Option) traits() (traits []string) {
	if o.group != "" {
		traits = append(traits, "setting")
	}
	if o.perCluster {
		traits = append(traits, "per cluster")
	}
	if o.live {
		traits = append(traits, "live")
	}
	if o.etcdctl {
		traits = append(traits, "etcdctl")
	}
	return traits
}

// flag keeps what was typed, to be parsed later. pflag's own error would stop
// at the first mistake, and would print a password.
type flag struct {
	Option
	texts []string
}

// Flags are defined on a command line, and hold what was typed there.
type Flags []*flag

// Define adds flags to set, under one heading of the help.
func Define(set *pflag.FlagSet, group string, options ...Option) (flags Flags) {
	for _, o := range options {
		f := &flag{Option: o}
		defined := set.VarPF(f, o.Name, o.Shorthand, o.Usage)
		defined.Hidden = o.Usage == ""
		defined.Annotations = map[string][]string{GroupAnnotation: {group}, ChoicesAnnotation: o.Choices, SettingAnnotation: o.traits()}
		if f.Type() == "bool" {
			defined.NoOptDefVal = "true"
		}
		flags = append(flags, f)
	}
	return flags
}

// Parse hands each use of a flag to its parser, and joins the mistakes. The flags of settings are for Loader.
func (flags Flags) Parse() error {
	var p problems
	for _, f := range flags {
		err := f.check()
		for i := 0; i < len(f.texts) && err == nil; i++ {
			err = f.Read(f.trim(f.texts[i]))
		}
		if err != nil {
			p.addf("--%s: %v", f.Name, err)
		}
	}
	return p.err()
}

var errEmpty = errors.New("is empty: give a value, or leave it out")

// check refuses what an unset shell variable leaves behind: nothing, or the next flag.
func (f *flag) check() error {
	for _, text := range f.texts {
		if strings.TrimSpace(text) == "" && !f.mayBeEmpty {
			return errEmpty
		}
		if strings.HasPrefix(text, "--") && f.Name != "password" {
			return errors.New("has another flag for its value: is a shell variable unset?")
		}
	}
	if f.Once && len(f.texts) > 1 {
		return errors.New("is given more than once")
	}
	return nil
}

func (f *flag) Set(text string) error {
	f.texts = append(f.texts, text)
	return nil
}

func (f *flag) String() string { return f.defaultText }

// Type tells help whether the flag takes a value.
func (f *flag) Type() string {
	if f.Shape == SwitchShape || f.Shape == switchOrPathShape {
		return "bool"
	}
	return "value"
}
