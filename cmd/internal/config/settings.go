// Package config turns flags, the environment, a file and a ConfigMap into one validated value.
package config

import (
	"maps"
	"slices"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/rvobserver/rvobserver/cmd/internal/logging"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

// DefaultCluster names the cluster of the flags, the environment and the file's top level.
const DefaultCluster = "default"

// Settings is everything that a command was told, apart from the question itself.
type Settings struct {
	// Top holds the connection keys of the top level, whether or not they name a cluster.
	Top Cluster
	// Clusters holds every cluster by name, DefaultCluster included if there is one.
	Clusters    map[string]Cluster
	ClusterName string

	Timeout time.Duration
	// Quorum is zero unless it was given, which leaves the choice to a service.
	Quorum         observer.Quorums
	MaxLag         time.Duration
	CanaryInterval time.Duration
	ScrubInterval  time.Duration
	LogLevel       zapcore.Level
	LogFormat      logging.Format

	Remote  Remote
	Service Service
	// AllowPlaintext lets either end use tokens without TLS beyond loopback.
	AllowPlaintext bool

	// given holds the top-level values, each from its source of highest precedence.
	given layer
}

// Cluster says how to reach one cluster.
type Cluster struct {
	// Kubeadm is the folder that fills in the fields which no other source gives, or empty.
	Kubeadm string

	Endpoints             []string
	CACert, Cert, Key     string
	User                  string
	Password              Secret
	InsecureSkipTLSVerify bool
	InsecureTransport     bool
	Discover              bool
	WatchPrefix           string
	EtcdPrefix            string
	Overrides             []string

	Kubeconfig, Context string
	APIServers          []string
	Resources           []string
	// EtcdServers is what kubeadm's manifest says of this host's replica.
	EtcdServers []tier.EtcdServers

	MinMembers                    map[observer.TierName]int
	CanaryPrefix, CanaryNamespace string
}

// Remote is a running service to ask instead of the members.
type Remote struct {
	URL, TokenFile, CACert, Cert, Key string
}

// Service holds what only serve needs, and reads once.
type Service struct {
	Listen                               string
	AllowAnonymous, DelegateAuth         bool
	TLSCert, TLSKey, ClientCA, TokenAuth string
	MaxTimeout, ShutdownTimeout          time.Duration
	MaxWaiting                           int
	MaxHistory                           int64 // in bytes
	ConfigMapNamespace, ConfigMapName    string
}

// Secret is a string that does not show when the value around it is printed.
type Secret string

// MarshalText hides the secret from encoders.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

func (Secret) String() string { return "***" }

// UsesTLS reports whether any TLS setting for etcd was given.
func (c Cluster) UsesTLS() bool {
	return c.CACert != "" || c.Cert != "" || c.InsecureSkipTLSVerify || !c.InsecureTransport
}

// NamesAPIServers reports whether the apiserver tier was asked for outright.
func (c Cluster) NamesAPIServers() bool {
	return c.Kubeconfig != "" || c.Context != "" || len(c.APIServers) > 0
}

func (c Cluster) isSet() bool {
	return c.Kubeadm != "" || len(c.Endpoints) > 0 || c.NamesAPIServers() || len(c.Resources) > 0
}

// ClusterNames lists the clusters in order.
func (s Settings) ClusterNames() []string {
	return slices.Sorted(maps.Keys(s.Clusters))
}

// IsDefault reports whether no source gave the setting.
func (s Settings) IsDefault(name string) bool { return s.given[name].source == fromDefault }

// FromFlag reports whether the setting was given on the command line.
func (s Settings) FromFlag(name string) bool { return s.given[name].source == fromFlag }

// NeedRestart lists the settings that differ from those of running and that serve reads only once.
func (s Settings) NeedRestart(running Settings) []string {
	var names []string
	usesKubeconfig := running.Service.DelegateAuth || running.Service.ConfigMapName != ""
	for _, o := range options(Serve, new(Settings)) {
		readOnce := o.commands&Serve != 0 && !o.live && !o.perCluster ||
			usesKubeconfig && (o.Name == "kubeconfig" || o.Name == "context")
		if readOnce && !slices.Equal(s.given[o.Name].texts, running.given[o.Name].texts) {
			names = append(names, o.Name)
		}
	}
	return names
}
