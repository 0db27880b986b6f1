package wire

import (
	"context"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/metadata"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
)

// login gets a token in place of the stale one, unless another call has done so meanwhile.
func (c *Conn) login(ctx context.Context, stale *string) error {
	if c.cfg.Username == "" {
		return Denied(cause.NeedsUser)
	}
	// A login needs the leader and can hang, so waiting for another's ends with ctx.
	if err := c.logins.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.logins.Release(1)
	if c.token.Load() != stale {
		return nil
	}
	req := &pb.AuthenticateRequest{Name: c.cfg.Username, Password: c.cfg.Password}
	resp, err := pb.NewAuthClient(c.grpc).Authenticate(needingLeader(ctx), req)
	switch voters := &c.cfg.token; {
	case err == nil:
		c.token.Store(&resp.Token)
		voters.Store(&resp.Token)
	case is(err, rpctypes.ErrGRPCAuthNotEnabled):
		c.token.Store(nil)
	case isLearner(err):
		// A learner cannot check a password, but honours a voter's token.
		if voters.Load() == stale && stale != nil {
			return cause.LearnerToken
		}
		c.token.Store(voters.Load())
	case is(err, rpctypes.ErrGRPCAuthFailed):
		return Denied(cause.WrongPassword)
	case is(err, rpctypes.ErrGRPCNoLeader):
		return &feed.Break{Reason: tier.BreakDisconnected, State: tier.StateBehind, Cause: cause.LeaderlessLogin}
	default:
		return err
	}
	return nil
}

// renewed reports whether a token has been replaced, after a read that would do so if it had expired.
// Old releases refuse a watch with an expired token as if permission were lacking.
func (c *Conn) renewed(ctx context.Context, token *string) bool {
	_, _ = c.localHeader(ctx)
	return c.token.Load() != token
}

func withToken(ctx context.Context, token *string) context.Context {
	if token == nil {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, rpctypes.TokenFieldNameGRPC, *token)
}

// needingLeader makes a member without a leader say so, instead of hanging or answering.
func needingLeader(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, rpctypes.MetadataRequireLeaderKey, rpctypes.MetadataHasLeader)
}
