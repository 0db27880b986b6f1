package etcd

import (
	"errors"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/feed"
)

// is reports whether err is one of etcd's. It goes by text, because gRPC
// codes differ between releases and a refused watch gives text alone.
func is(err error, targets ...error) bool {
	if err == nil {
		return false
	}
	for _, target := range targets {
		if strings.Contains(brief(err), brief(target)) {
			return true
		}
	}
	return false
}

func brief(err error) string { return status.Convert(err).Message() }

// plain strips gRPC's wrapping from an error that people will read.
func plain(err error) error {
	if _, isGRPC := status.FromError(err); err == nil || !isGRPC {
		return err
	}
	if isTransport(err) {
		return errLost
	}
	return errors.New(brief(err))
}

// isTransport tells a failure of the connection from etcd's own word that it is unavailable.
func isTransport(err error) bool {
	return status.Code(err) == codes.Unavailable && !strings.HasPrefix(brief(err), "etcdserver:")
}

func isForbidden(err error) bool { return is(err, rpctypes.ErrGRPCPermissionDenied) }

func isLearner(err error) bool { return is(err, rpctypes.ErrGRPCNotSupportedForLearner) }

func needsLogin(err error) bool {
	return is(err, rpctypes.ErrGRPCInvalidAuthToken, rpctypes.ErrGRPCUserEmpty, rpctypes.ErrGRPCAuthOldRevision)
}

// forbidding turns a refusal by etcd's permissions into one that says what to grant.
func forbidding(err error, grant string) error {
	if isForbidden(err) {
		return denied("permission denied: %s", grant)
	}
	return err
}

const grantAll = "grant the user read on all keys, or give --watch-prefix with a prefix that it may read"

// trouble is the evidence of a member whose request failed. Only a refusal is final.
func trouble(err error) observer.Evidence {
	if b, ok := errors.AsType[*feed.Break](err); ok && b.State != "" {
		return observer.Evidence{State: b.State, Message: b.Message}
	}
	return observer.Evidence{State: observer.StateBehind, Message: brief(err)}
}
