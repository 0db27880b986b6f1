package cli

import (
	"github.com/rvobserver/rvobserver/client"
	"github.com/rvobserver/rvobserver/cmd/internal/config"
)

// clientConfig says how check and status reach the service of --server.
func clientConfig(s config.Settings) client.Config {
	r := s.Remote
	return client.Config{
		Server: r.URL, Cluster: s.ClusterName,
		TokenFile: r.TokenFile, CAFile: r.CACert, CertFile: r.Cert, KeyFile: r.Key,
		AllowPlaintext: s.AllowPlaintext, AllowShorterTimeout: s.IsDefault("timeout"),
	}
}
