package sandbox

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// Options describe a cluster. The zero value is three embedded members over plain HTTP.
type Options struct {
	// Size is the number of members. The default is the number of Names, or else 3.
	Size int
	// Names replace m0, m1 and so on. etcd cannot take a name with a comma or an equals sign.
	Names []string
	// Binaries are etcd programs, 3.4 to 3.7, handed to the members in turn. An empty
	// list or entry means embedded. etcd mixes only neighbouring minor versions.
	Binaries []string
	// Dir is where the cluster makes its own directory. The default is the system's temporary one.
	Dir string

	// TLS serves clients over TLS and requires a certificate from Cluster.CA.
	TLS bool
	// Auth turns on etcd's users: Cluster.Root and Cluster.Limited. They log in by
	// password, or by certificate if TLS is set too.
	Auth bool
	// QuotaBytes limits each member's database; see Cluster.FillQuota.
	QuotaBytes int64
	// ShortLog makes members discard their raft log early; see Cluster.OutrunLog.
	ShortLog bool
	// NotifyEvery is how often a quiet watch is told of etcd's progress. The default is ten minutes.
	NotifyEvery time.Duration
	// Fsync makes members sync to disk as they do in production, for benchmarks.
	Fsync bool
	// Gateway makes embedded members serve etcd's JSON gateway too, as the etcd program does.
	Gateway bool
}

const (
	// etcd's own defaults. Shorter timeouts start no sooner on a busy machine, and flap there.
	heartbeatMillis = 100
	electionMillis  = 1000

	shortLogEntries = 10
	clusterToken    = "sandbox"
)

func (o Options) size() int { return cmp.Or(o.Size, len(o.Names), 3) }

func (o Options) name(i int) string {
	if i < len(o.Names) {
		return o.Names[i]
	}
	return fmt.Sprintf("m%d", i)
}

func (o Options) binary(i int) string {
	if len(o.Binaries) == 0 {
		return ""
	}
	return o.Binaries[i%len(o.Binaries)]
}

func (o Options) validate() error {
	if o.Size < 0 {
		return fmt.Errorf("a cluster cannot have %d members; give 1 or more", o.Size)
	}
	seen := map[string]bool{}
	for i := range max(o.size(), len(o.Names)) {
		name := o.name(i)
		if name == "" || strings.ContainsAny(name, ",=") || seen[name] {
			return fmt.Errorf("member name %q must be unique, not empty, and without a comma or an equals sign", name)
		}
		seen[name] = true
	}
	return nil
}
