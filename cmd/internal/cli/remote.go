package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/rvobserver/rvobserver/client"
	"github.com/rvobserver/rvobserver/cmd/internal/config"
	"github.com/rvobserver/rvobserver/observer"
)

// newClient is how check and status reach the service of --server.
func newClient(s config.Settings) (*client.Client, error) {
	r := s.Remote
	return client.New(client.Config{
		Server: r.URL, Cluster: s.ClusterName,
		TokenFile: r.TokenFile, CAFile: r.CACert, CertFile: r.Cert, KeyFile: r.Key,
		AllowPlaintext: s.AllowPlaintext, AllowShorterTimeout: s.IsDefault("timeout"),
	})
}

func askService(ctx context.Context, q checkRequest, s config.Settings) observer.Report {
	service, err := newClient(s)
	if err != nil {
		return invalid(err)
	}
	defer service.Close()
	var report observer.Report
	if q.input != nil {
		report, err = service.ObserveInput(ctx, q.input, q.fields)
	} else {
		report, err = service.ObserveFields(ctx, q.fields)
	}
	return q.Narrow(fromService(report, err))
}

// fromService turns the client's result into the command's report.
func fromService(r observer.Report, err error) observer.Report {
	r.Message = strings.TrimPrefix(r.Message, string(r.Verdict)+": ")
	switch {
	case errors.Is(err, client.ErrTooManyRequests):
		// The service reports its refusals as invalid, but a script must not take "come back later" for its own mistake.
		r.Verdict = observer.VerdictUnavailable
	case errors.Is(err, client.ErrUnauthorized):
		r.Verdict = observer.VerdictInvalid
		r.Message += "; this command takes credentials from --server-token-file, or --server-cert and --server-key"
	case errors.Is(err, client.ErrForbidden):
		r.Verdict = observer.VerdictInvalid
	}
	return r
}
