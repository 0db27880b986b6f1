// Package sandbox runs real etcd clusters on loopback and breaks them, for the demo, tests
// and benchmarks. Tests start one with package sandboxtest.
//
//	c, err := sandbox.Start(ctx, sandbox.Options{}) // m0, m1 and m2
//	defer c.Close()
//	m, err := c.Follower(ctx)
//	m.Hold()
//	revision, err := c.Put(ctx, "/app/flag", "on") // m does not get it
//	m.Release()
//	err = m.WaitRevision(ctx, revision)
//
// Members run inside this process, or as child processes with [Options.Binaries]. Clients
// reach them directly. Peers reach each other through proxies, which carry the network faults.
//
// # Faults
//
//   - Cut off, stuck or lagging: [Member.Hold], [Member.Freeze], [Member.Slow]; [Member.Release] ends them.
//   - Down: [Member.Stop], [Member.Kill], [Member.Pause]; [Cluster.Heal] ends these and the above.
//   - Upgraded: [Member.SetBinary], then [Member.Restart].
//   - An election: [Cluster.MoveLeader], or kill the [Cluster.Leader].
//   - Corrupt: [Member.AlterValue], [Member.LoseLastRevision].
//   - Back in time: [Cluster.Snapshot], then [Cluster.Restore].
//   - Too far behind for the log: [Cluster.OutrunLog].
//   - Membership: [Cluster.AddVoter], [Cluster.AddLearner], [Cluster.Promote], [Cluster.Remove].
//   - Alarms: [Cluster.RaiseAlarm], [Cluster.FillQuota], [Cluster.DisarmAlarms].
//   - Not a member at all: [Cluster.GRPCProxy], [StartKine].
//
// To make a member silent to one client alone, dial it through package link.
//
// A method that waits gives up with its context, or after two minutes.
package sandbox
