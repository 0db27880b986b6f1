// Package staticpod reads kube-apiserver's command line, as a manifest or a mirror pod has it.
package staticpod

import (
	"cmp"
	"io"
	"net"
	"strings"

	"github.com/spf13/pflag"

	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// Flags returns the values given to each of the named flags, in order.
// It uses kube-apiserver's own parser, which also takes _ for -.
func Flags(args []string, names ...string) (map[string][]string, error) {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.ParseErrorsAllowlist.UnknownFlags = true
	set.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
	})
	for _, name := range names {
		set.String(name, "", "")
	}
	values := map[string][]string{}
	err := set.ParseAll(args, func(f *pflag.Flag, text string) error {
		values[f.Name] = append(values[f.Name], text)
		return nil
	})
	return values, err
}

// EtcdServers returns that flag, for the replica at the advertised address or else for the one on node.
func EtcdServers(args []string, node string) tier.EtcdServers {
	flags, _ := Flags(args, "etcd-servers", "advertise-address", "secure-port") // With a bad one, the replica does not run.
	last := func(name string) (value string) {
		for _, value = range flags[name] {
		}
		return value
	}
	if ip := last("advertise-address"); net.ParseIP(ip) != nil {
		node = net.JoinHostPort(ip, cmp.Or(last("secure-port"), "6443"))
	}
	return tier.EtcdServers{Replica: node, URLs: strings.Split(strings.Join(flags["etcd-servers"], ","), ",")}
}
