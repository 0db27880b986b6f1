package cause

import "time"

// About stopping a host.
var (
	OnlyThrough  = of1[string]("", "%s is its only way to etcd")
	RunsEtcdToo  = of1[string]("", "the host of %s runs an etcd member too: give --endpoints or --kubeadm")
	WiringUnread = New("which etcd members the replicas use has yet to be read, or to show in their mirror pods")
)

// About the lock.
var (
	LockUnread    = of1[Text]("", "the lock has yet to be read: %s")
	LockNotRead   = of1[Text]("", "the lock was not read: %s")
	LockUnwritten = of1[Text]("", "the lock could not be written: %s")
	GrantLockKey  = of2[string, string](Forbidden, "permission denied: grant the etcd user %s on the key %s")
	LeaseHeld     = of1[string]("", "the lock is held, as the Lease %s: add --kubeconfig to see by whom")
	LockTooNew    = of1[int]("", "the lock's record has format %d, which is newer than this rvobserver: upgrade it")
	LockGarbled   = of1[string]("", "%s holds no record of rvobserver's: delete it")
)

// Why the lock has not been taken, or not been kept.
var (
	HostUnknown    = of1[string]("", "it is not yet known how %s runs now")
	StillRunning   = of2[string, string]("", "the command for %s, by %s, may still be running")
	LockTakenFirst = New("another caller has taken the lock first")
	LockNotTaken   = New("the lock was not taken")
	LockMayBeLeft  = of2[string, Text]("", "nothing has run, but the lock may be left, for rvobserver unlock --force %s: %s")
	LockLost       = of1[string]("", "the lock in the %s tier is no longer ours: it was forced open, or etcd was restored")
)

// Why the lock has not been released.
var (
	NotBack         = of1[string]("", "%s has yet to come back")
	PartlyRestarted = of2[string, time.Duration]("", "%s has yet to restart too, or to stay up for %v")
	Unsettled       = of2[string, time.Duration]("", "%s has yet to restart, or to stay up for %v")
	NoRestart       = of1[string]("", "nothing on %s has been seen to restart (if nothing should, give --settle 10s)")
	LockKept        = of2[string, string]("", "the lock is kept until rvobserver unlock %s; %s")
	LockRetaken     = New("the lock has been taken again")
)

// LockHeld says who holds the lock, and how to end that.
func LockHeld(host, by, since string) *Cause {
	return New("%s holds the lock, which %s took at %s; if that work is over, run rvobserver unlock %[1]s", host, by, since)
}
