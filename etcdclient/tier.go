// Package etcdclient is for programs that use go.etcd.io/etcd/client/v3. It lets them wait
// for their own writes, so that a serializable read on any voting member shows those.
package etcdclient

import (
	"crypto/tls"
	"errors"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rvobserver/rvobserver/observer/etcd"
)

// NewTier returns the tier of the cluster that a client's settings lead to. The caller must Run it.
//
// It takes the endpoints, the TLS settings, the user and the password. The tier makes its own connections, so DialOptions have no effect.
func NewTier(cfg clientv3.Config) (*etcd.Tier, error) {
	settings, err := TierConfig(cfg)
	if err != nil {
		return nil, err
	}
	return etcd.New(settings)
}

// TierConfig is what NewTier passes to etcd.New, for a program that sets more, such as WatchPrefix.
func TierConfig(cfg clientv3.Config) (etcd.Config, error) {
	if cfg.Token != "" {
		return etcd.Config{}, errors.New("a Token is not supported: give a Username and Password, or a client certificate")
	}
	settings := etcd.Config{Endpoints: cfg.Endpoints, Username: cfg.Username, Password: cfg.Password}
	if cfg.TLS != nil {
		settings.TLS = func() (*tls.Config, error) { return cfg.TLS.Clone(), nil }
	}
	return settings, nil
}
