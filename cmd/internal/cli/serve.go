package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/rvobserver/rvobserver/cmd/internal/config"
	"github.com/rvobserver/rvobserver/cmd/internal/logging"
	"github.com/rvobserver/rvobserver/httpapi"
	"github.com/rvobserver/rvobserver/metrics"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/feed"
)

func (a *app) serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Answer questions over HTTP, and watch every server's health",
		Long: `Keep a watch on every etcd member and replica, and answer questions at /v1/observe.

The status page is at /, and the metrics at /metrics. Changes to the config file apply
without a restart. After SIGTERM, waiting questions get their answers.`,
		Example: `  rvobserver serve --endpoints 127.0.0.1:2379
  curl 'http://127.0.0.1:8379/v1/observe?resourceVersion=latest'

  # Both tiers, for callers with a token
  rvobserver serve --endpoints https://etcd-0.example:2379 --cacert ca.crt --cert client.crt --key client.key \
    --kubeconfig observer.conf --resource configmaps --listen :8379 \
    --tls-cert-file tls.crt --tls-private-key-file tls.key --token-auth-file tokens.csv

  rvobserver serve --config /etc/rvobserver/config.yaml`,
		Args: atMost(0),
	}
	loader := config.NewLoader(config.Serve, cmd.Flags(), a.Getenv)
	loader.MemoryLimit = memoryLimit()
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		a.stdinUnavailable = "rvobserver serve runs unattended"
		s, err := a.newService(loader)
		if err != nil {
			return err
		}
		defer runtime.KeepAlive(newBallast())
		if err := s.run(cmd.Context()); err != nil {
			s.log.Error("cannot serve", zap.Error(err))
			a.exit = exitNotYet
		}
		return nil
	}
	return cmd
}

type service struct {
	loader *config.Loader
	// started and file are the settings and the config file's text at the start.
	started config.Settings
	file    []byte

	log              *zap.Logger
	level            zap.AtomicLevel
	metrics          *metrics.Registry
	clusters         *clusterSet
	initial          []*servedCluster
	server           *httpapi.Server
	configMap        *config.ConfigMap
	configMapPending atomic.Bool
}

// newService starts nothing, so every error is one of the settings.
func (a *app) newService(loader *config.Loader) (*service, error) {
	settings, file, err := loader.Load()
	if err != nil {
		return nil, err
	}
	s := &service{loader: loader, started: settings, file: file, level: zap.NewAtomicLevelAt(settings.LogLevel), metrics: metrics.New(buildVersion())}
	s.log = logging.New(a.Stderr, settings.LogFormat, s.level)
	if a.ownsGlobals {
		logging.RouteLibraries(s.log)
	}
	s.clusters = &clusterSet{build: a.newCluster, metrics: s.metrics, log: s.log, maxTimeout: settings.Service.MaxTimeout, history: feed.NewHistoryBudget(settings.Service.MaxHistory)}
	var clustersErr, serverErr error
	s.initial, clustersErr = s.clusters.prepare(settings)

	cfg := settings.Service
	auth := httpapi.Auth{
		TLSCertFile: cfg.TLSCert, TLSKeyFile: cfg.TLSKey, ClientCAFile: cfg.ClientCA, TokenFile: cfg.TokenAuth,
		AllowAnonymous: cfg.AllowAnonymous, AllowPlaintext: settings.AllowPlaintext,
	}
	if cfg.DelegateAuth || cfg.ConfigMapName != "" {
		access, _, err := a.kubeconfig(settings.Top)
		if err == nil && cfg.ConfigMapName != "" {
			s.configMapPending.Store(true)
			s.configMap, err = config.NewConfigMap(access, cfg.ConfigMapNamespace, cfg.ConfigMapName)
		}
		if err != nil {
			return nil, errors.Join(clustersErr, fmt.Errorf("--delegate-auth and --configmap need access to Kubernetes, as by --kubeconfig: %w", err))
		}
		if cfg.DelegateAuth {
			auth.Delegate = access
		}
	}
	s.server, serverErr = httpapi.New(httpapi.Config{
		State: s.clusters.state.Load, Ready: s.ready, Listen: cfg.Listen, Auth: auth,
		MaxTimeout: cfg.MaxTimeout, MaxWaiting: cfg.MaxWaiting, ShutdownTimeout: cfg.ShutdownTimeout,
		Metrics: s.metrics, Logger: s.log,
	})
	return s, errors.Join(clustersErr, serverErr)
}

func (s *service) ready() error {
	if s.configMapPending.Load() {
		return errors.New("the ConfigMap has not been read yet")
	}
	if !s.clusters.tried() {
		return errors.New("not every server has been tried yet")
	}
	return nil
}

// run serves until ctx ends and the drain is over.
func (s *service) run(ctx context.Context) error {
	listener, err := s.server.Listen()
	if err != nil {
		return err
	}
	s.log.Info("serving", zap.String("url", s.server.URL(listener)), zap.String("version", buildVersion()))
	defer s.log.Info("stopped")
	s.clusters.install(s.started, s.initial)
	defer s.clusters.close()

	var following sync.WaitGroup
	defer following.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	live := config.NewLive(s.loader, s.file, s.apply, s.reloaded)
	if path := s.loader.Path(); config.CanFollow(path) {
		following.Go(func() { config.FollowFile(ctx, path, s.file, live.FileChanged) })
	}
	if s.configMap != nil {
		following.Go(func() { s.configMap.Follow(ctx, live.ConfigMapChanged, func() { s.configMapPending.Store(false) }) })
	}
	return s.server.Serve(ctx, listener)
}

func (s *service) apply(settings config.Settings) error {
	// The roles of the cluster that reviews would come to open the objects of another.
	was, is := s.started.Top, settings.Top
	if s.started.Service.DelegateAuth && (is.Kubeconfig != was.Kubeconfig || is.Context != was.Context) {
		return errors.New("with delegate-auth, a change of the top-level kubeconfig or context needs a restart")
	}
	next, err := s.clusters.prepare(settings)
	if err != nil {
		return err
	}
	s.clusters.install(settings, next)
	s.log.Info("settings applied", zap.Duration("timeout", settings.Timeout), zap.String("quorum", cmp.Or(settings.Quorum.String(), observer.All.String())),
		zap.Duration("maxLag", settings.MaxLag), zap.Duration("canaryInterval", settings.CanaryInterval),
		zap.Stringer("logLevel", settings.LogLevel), zap.Strings("clusters", settings.ClusterNames()))
	s.level.SetLevel(settings.LogLevel)
	if names := settings.NeedRestart(s.started); len(names) > 0 {
		s.log.Warn("some changed settings need a restart", zap.Strings("settings", names))
	}
	return nil
}

func (s *service) reloaded(err error, allGood bool) {
	if err != nil {
		s.log.Error("invalid settings; the last good ones stay", zap.String("error", err.Error()))
	}
	s.metrics.SetReloadSuccessful(allGood)
}
