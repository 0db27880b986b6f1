package etcd

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/rvobserver/rvobserver/observer/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

var alarmInStatus = regexp.MustCompile(`alarm:\s*(\w+)`)

// alarms names the alarms that are raised anywhere in the cluster: any one stops all writes.
func (c *conn) alarms(ctx context.Context) (string, error) {
	if err := c.upkeep.Acquire(ctx, 1); err != nil {
		return "", err
	}
	defer c.upkeep.Release(1)
	var names []string
	maintenance := pb.NewMaintenanceClient(c.grpc)
	status, err := maintenance.Status(ctx, &pb.StatusRequest{})
	for _, text := range status.GetErrors() {
		if match := alarmInStatus.FindStringSubmatch(text); match != nil {
			names = append(names, match[1])
		}
	}
	if isForbidden(err) {
		// Some releases keep Status for root. The list costs a raft round, so it comes second.
		var list *pb.AlarmResponse
		list, err = maintenance.Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_GET})
		for _, alarm := range list.GetAlarms() {
			names = append(names, alarm.Alarm.String())
		}
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), " and "), forbidding(err, "this release shows alarms only to the root role")
}

// hashed is a scan of the store, kept so that new terms with the same target need no other.
type hashed struct {
	at        versioner.Version
	hash      uint32
	compacted int64
}

// hashAt returns a digest of the store that compares with the other voters':
// hashes do only at equal compact revisions.
func (v *voter) hashAt(ctx context.Context, t terms) (uint64, error) {
	if v.hashed.at != t.target || v.hashed.compacted < t.compacted {
		if err := v.s.Source.upkeep.Acquire(ctx, 1); err != nil {
			return 0, err
		}
		defer v.s.Source.upkeep.Release(1)
		maintenance := pb.NewMaintenanceClient(v.s.Source.grpc)
		resp, err := maintenance.HashKV(ctx, &pb.HashKVRequest{Revision: int64(t.target)})
		if is(err, rpctypes.ErrGRPCCompacted) {
			// Old releases refuse the compact revision by number, but hash it as the present.
			if resp, err = maintenance.HashKV(ctx, &pb.HashKVRequest{}); err == nil && resp.Header.Revision != int64(t.target) {
				err = errCompacted
			}
		}
		if err != nil {
			return 0, forbidding(err, "--hash needs the root role")
		}
		v.hashed = hashed{at: t.target, hash: resp.Hash, compacted: resp.CompactRevision}
	}
	switch {
	case v.hashed.compacted < t.compacted:
		return 0, errors.New("has yet to apply a compaction, so its hash does not compare")
	case v.hashed.compacted > t.compacted:
		v.amend(v.attempt, func(t *terms) { t.compacted = max(t.compacted, v.hashed.compacted) })
		return 0, errAmended
	}
	return feed.Digest(uint64(v.hashed.hash)), nil
}
