package cause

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

// LockHeld says who holds the lock, and how to end that.
func LockHeld(host, by, since string) *Cause {
	return New("%s holds the lock, which %s took at %s; if that work is over, run rvobserver unlock %[1]s", host, by, since)
}
