package wire

import (
	"context"
	"regexp"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/rvobserver/rvobserver/internal/core/cause"
)

const (
	// listedAlarmsLast is how long a list of alarms stands in for the next, since each is an entry in the raft log.
	listedAlarmsLast = 10 * time.Second
	// listAlarmsTimeout gives up on a request that an election has lost, long before etcd would.
	listAlarmsTimeout = 2 * time.Second
)

var alarmInStatus = regexp.MustCompile(`alarm:\s*(\w+)`)

// Alarms are the sorted names of the alarms that are raised anywhere in a cluster. Any one stops all writes.
type Alarms []string

// DoubtData reports whether reads may be wrong too. Only NOSPACE is known to leave the data sound.
func (a Alarms) DoubtData() bool {
	return slices.ContainsFunc(a, func(name string) bool { return name != pb.AlarmType_NOSPACE.String() })
}

// alarmReading is the answer to a request that was sent at began.
type alarmReading struct {
	names   Alarms
	refusal error
	began   time.Time
}

// LastAlarms returns the alarms as they were last read, which is with every linearizable read, or the refusal to show them.
func (c *Conn) LastAlarms() (Alarms, error) {
	if last := c.alarms.Load(); last != nil {
		return last.names, last.refusal
	}
	return nil, nil
}

// Alarms reads the alarms afresh.
func (c *Conn) Alarms(ctx context.Context) (Alarms, error) {
	if err := c.readAlarmsSince(ctx, time.Now()); err != nil {
		return nil, err
	}
	return c.LastAlarms()
}

// refreshAlarms brings LastAlarms up to date, as far as that spares the raft log.
func (c *Conn) refreshAlarms(ctx context.Context, since time.Time) error {
	if c.statusForbidden.Load() {
		since = since.Add(-listedAlarmsLast)
	}
	return c.readAlarmsSince(ctx, since)
}

// readAlarmsSince lets all who wait share the next request.
func (c *Conn) readAlarmsSince(ctx context.Context, since time.Time) error {
	if err := c.alarmReads.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.alarmReads.Release(1)
	if last := c.alarms.Load(); last != nil && last.began.After(since) {
		return nil
	}
	began := time.Now()
	names, err := c.askAlarms(ctx)
	if err != nil && !IsForbidden(err) {
		return Plain(err)
	}
	slices.Sort(names)
	c.alarms.Store(&alarmReading{slices.Compact(names), forbidding(err, cause.GrantAlarms), began})
	return nil
}

// askAlarms prefers the status, which a member gives from memory. Releases that keep it for root let anybody list alarms.
func (c *Conn) askAlarms(ctx context.Context) (names Alarms, _ error) {
	if !c.statusForbidden.Load() {
		status, err := c.status(ctx)
		for _, text := range status.GetErrors() {
			if match := alarmInStatus.FindStringSubmatch(text); match != nil {
				names = append(names, match[1])
			}
		}
		if !IsForbidden(err) {
			return names, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, listAlarmsTimeout)
	defer cancel()
	list, err := pb.NewMaintenanceClient(c.grpc).Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_GET})
	for _, alarm := range list.GetAlarms() {
		names = append(names, alarm.Alarm.String())
	}
	return names, err
}

func (c *Conn) status(ctx context.Context) (*pb.StatusResponse, error) {
	status, err := pb.NewMaintenanceClient(c.grpc).Status(ctx, &pb.StatusRequest{})
	c.statusForbidden.Store(IsForbidden(err))
	return status, err
}
