package wire

import (
	"errors"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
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

// Plain strips gRPC's wrapping from an error that people will read.
func Plain(err error) error {
	if _, isGRPC := status.FromError(err); err == nil || !isGRPC {
		return err
	}
	if isTransport(err) {
		return cause.ConnectionLost
	}
	return cause.EtcdSays(brief(err))
}

// isTransport tells a failure of the connection from etcd's own word that it is unavailable.
func isTransport(err error) bool {
	return status.Code(err) == codes.Unavailable && !strings.HasPrefix(brief(err), "etcdserver:")
}

// IsForbidden reports whether etcd's permissions refused a call.
func IsForbidden(err error) bool { return is(err, rpctypes.ErrGRPCPermissionDenied) }

func isLearner(err error) bool { return is(err, rpctypes.ErrGRPCNotSupportedForLearner) }

func needsLogin(err error) bool {
	return is(err, rpctypes.ErrGRPCInvalidAuthToken, rpctypes.ErrGRPCUserEmpty, rpctypes.ErrGRPCAuthOldRevision)
}

// forbidding turns a refusal by etcd's permissions into one that says what to grant.
func forbidding(err error, grant *cause.Cause) error {
	if IsForbidden(err) {
		return Denied(grant)
	}
	return err
}

// Denied is a refusal that trying again will not cure.
func Denied(why *cause.Cause) error {
	return &feed.Break{Reason: tier.BreakDenied, State: tier.StateDenied, Cause: why}
}

// EvidenceOf returns the evidence of a member whose request failed. Only a refusal is final.
func EvidenceOf(err error) tier.Evidence {
	if b, ok := errors.AsType[*feed.Break](err); ok && b.State != "" {
		return b.Evidence()
	}
	why, ok := errors.AsType[*cause.Cause](Plain(err))
	if !ok {
		why = cause.EtcdSays(err.Error())
	}
	return tier.Evidence{State: tier.StateBehind, Cause: why}
}
