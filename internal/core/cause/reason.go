package cause

// Reason is the stable word for a kind of cause. Scripts act on these, so none may be renamed.
type Reason string

// The reasons, which docs/troubleshooting.md explains. A member without a cause gives its state as the reason.
const (
	NoAnswer         Reason = "no-answer"
	ConnectionFailed Reason = "connection-failed"
	NotStarted       Reason = "not-started"
	NotListed        Reason = "not-listed"
	WrongServer      Reason = "wrong-server"
	TLS              Reason = "tls"
	Credentials      Reason = "credentials"
	Forbidden        Reason = "forbidden"

	Behind         Reason = "behind"
	NoLeader       Reason = "no-leader"
	NoEtcd         Reason = "no-etcd"
	Unconfirmed    Reason = "unconfirmed"
	Queued         Reason = "queued"
	PutOff         Reason = "put-off"
	WatchRestarted Reason = "watch-restarted"
	NotServed      Reason = "not-served"
	NotInEffect    Reason = "not-in-effect"
	OutOfService   Reason = "out-of-service"
	NotReady       Reason = "not-ready"
	ServerError    Reason = "server-error"
	Alarm          Reason = "alarm"

	OtherWrite   Reason = "other-write"
	OtherEvent   Reason = "other-event"
	OtherUID     Reason = "other-uid"
	Absent       Reason = "absent"
	BeingDeleted Reason = "being-deleted"
	NotApplied   Reason = "not-applied"
	StillExists  Reason = "still-exists"
	NameInUse    Reason = "name-in-use"
	BadSample    Reason = "bad-sample"
	NoHistory    Reason = "no-history"

	Contradicted  Reason = "contradicted"
	Tied          Reason = "tied"
	LostWrites    Reason = "lost-writes"
	OtherCluster  Reason = "other-cluster"
	CacheAhead    Reason = "cache-ahead"
	CacheDiffers  Reason = "cache-differs"
	LostEvent     Reason = "lost-event"
	KnownDiverged Reason = "known-diverged"
)
