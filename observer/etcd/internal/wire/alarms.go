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

// LastAlarms returns the alarms as they were last read, from memory.
func (c *Conn) LastAlarms() Alarms {
	if last := c.alarms.Load(); last != nil {
		return last.names
	}
	return nil
}

// Alarms returns the result of a request that began after the call. Callers share requests.
func (c *Conn) Alarms(ctx context.Context) (Alarms, error) {
	return c.alarmReads.Do(ctx, c.transport.life, struct{}{}, func(ctx context.Context) (Alarms, error) {
		began := time.Now()
		names, err := c.askAlarms(ctx)
		if err != nil && !IsForbidden(err) {
			return nil, Plain(err)
		}
		slices.Sort(names)
		reading := &alarmReading{slices.Compact(names), forbidding(err, cause.GrantAlarms), began}
		c.alarms.Store(reading)
		return reading.names, reading.refusal
	})
}

// RecentAlarms is Alarms, except that an earlier reading will do where each is an entry in the raft log.
func (c *Conn) RecentAlarms(ctx context.Context) (Alarms, error) {
	if last := c.alarms.Load(); c.statusForbidden.Load() && last != nil && time.Since(last.began) < listedAlarmsLast {
		return last.names, last.refusal
	}
	return c.Alarms(ctx)
}

// askAlarms prefers the status, which a member gives from memory.
// Releases that keep it for root let anybody list alarms.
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
