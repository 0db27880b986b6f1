package cause

import "strings"

// The causes of an etcd member.
var (
	CannotConnect  = of2[string, string](ConnectionFailed, "cannot connect to %s: %s")
	ConnectionLost = of0(ConnectionFailed, "the connection was lost")
	NoClientPort   = of2[string, string](ConnectionFailed, "%s does not answer as etcd's client port (usually 2379) does: %s")
	Unstarted      = of0(NotStarted, "was added, and has not started")

	OtherPort      = of1[string](WrongServer, "%s answers, but not as etcd's client port does: check the address")
	NoV3API        = of1[string](WrongServer, "%s does not serve etcd's v3 API: check the address")
	Kine           = of1[string](WrongServer, "it %s, as kine (k3s) does and no etcd member would: check the apiserver tier instead")
	GRPCProxy      = of2[uint64, uint64](WrongServer, "it answers as member %x and as %x, as a grpc-proxy or load balancer does: give the members' own addresses")
	OtherMember    = of1[uint64](WrongServer, "its address is answered by member %x: give its own in --endpoints")
	LearnerGiven   = of0(WrongServer, "it is a learner, which cannot list the members: give a voter's endpoint")
	OfOtherCluster = of2[uint64, uint64](OtherCluster, "it is of cluster %x, and the others of %x")

	BadTLSFiles       = of1[string](TLS, "%s")
	SpeaksTLS         = of1[string](TLS, "%s speaks TLS: use https://, with --cacert")
	SpeaksNoTLS       = of1[string](TLS, "%s does not speak TLS: use http://")
	MemberUntrusted   = of1[string](TLS, "TLS: its certificate is not accepted (%s): check --cacert and the endpoint's name")
	MemberRefusesCert = of1[string](TLS, "TLS: it refuses us (%s): give a client certificate that it trusts, with --cert and --key")
	PasswordNeedsTLS  = of0(TLS, "advertises only an address without TLS, and the password is not sent there: give it in --endpoints")

	NeedsUser     = of0(Credentials, "it has authentication on: give --user and --password, or a client certificate of an etcd user")
	WrongPassword = of0(Credentials, "wrong user name or password: check --user and --password")
	TokenExpired  = of0(Credentials, "our token had expired")
	LearnerToken  = of0(Credentials, "is a learner, and no voter has issued a token that it accepts")

	GrantKey       = of0(Forbidden, "permission denied: grant the user read on that key")
	GrantAll       = of0(Forbidden, "permission denied: "+grantAll)
	GrantOrName    = of0(Forbidden, "permission denied: name the key, or "+grantAll)
	GrantCanary    = of0(Forbidden, "permission denied: grant the user read and write on --canary-prefix")
	GrantAlarms    = of0(Forbidden, "permission denied: this release shows alarms only to the root role")
	GrantToCompare = of0(Forbidden, "permission denied: grant the user read on the keys to compare, or give diff a --prefix that it may read")
	RightsChanged  = of0(WatchRestarted, "was promoted, or our rights changed")

	Leaderless       = of0(NoLeader, "has no leader")
	LeaderlessLogin  = of0(NoLeader, "has no leader, and so cannot check a password")
	EtcdSays         = of1[string](ServerError, "%s")
	WatchCompacted   = of0(WatchRestarted, "its watch fell behind a compaction")
	MembersNotListed = of0(Unconfirmed, "has not listed the members yet")
	StillLearner     = of0(Unconfirmed, "is listed as a voter, but last answered as a learner")
	NoLinearizable   = of0(Unconfirmed, "has not answered a linearizable read")
	VersionNotShown  = of0(Unconfirmed, "is past that version, and has yet to show what happened there")

	KeyStands  = of1[int64](StillExists, "it is not absent: it stands at version %d")
	WritesLost = of2[version, version](LostWrites, "it has lost writes: its linearizable read gave %d after another member had shown %d")

	KeysDiffer   = of0(Contradicted, "it holds something else than the majority for some keys")
	KeysTied     = of0(Tied, "it differs from another member in some keys, and no side has more votes")
	LearnerShort = of1[version](Behind, "is a learner, and has not reached the voters' revision %d")

	CopyOf = of1[string](OtherCluster, "it has the ids of %s but is another process, so they are two clusters, "+
		"as when one snapshot is restored on several hosts without --initial-cluster: restore it again with that flag")
	OtherMembers = of1[string](OtherCluster, "it lists other members than %s, so they are not one cluster, as after a restart with force-new-cluster")

	VersionExpired = of2[version, Gap](NoHistory, "version %d %s; name the key with {key=}, or ask with {expect=reached}")
	KeyExpired     = of2[version, Gap](NoHistory, "version %d %s; ask with {expect=reached}, or for latest")
)

// AlarmsRaised names the alarms of a member's cluster.
func AlarmsRaised(names []string) *Cause {
	const template = "the alarm %s is raised; clear its cause, then run etcdctl alarm disarm"
	return of1[string](Alarm, template)(strings.Join(names, " and "))
}

const grantAll = "grant the user read on all keys, or give --watch-prefix with a prefix that it may read"

// Gap is why a member cannot show a version. It continues "version 42 ".
type Gap string

// The gaps in a member's history.
const (
	Compacted       Gap = "is compacted"
	CompactedKey    Gap = "is compacted, and the key does not stand at it"
	TooFarBack      Gap = "is more than 10,000 revisions old"
	TooMuchSince    Gap = "has too much written after it to be replayed"
	PrefixSilent    Gap = "shows no change under --watch-prefix"
	PrefixUnchanged Gap = "shows no such change under --watch-prefix"
)

// Words is part of Text.
func (g Gap) Words(Audience) string { return string(g) }

func (g Gap) Error() string { return string(g) }

// What the comparison for a question leaves out where there is no hash.
var (
	TooLargeToHash = New(keysAlone + "the store is too large to hash")
	MayNotHash     = New(keysAlone + "the user may not ask for hashes")
	SizeUnknown    = New(keysAlone + "the user may not learn whether the store is small enough to hash")
	NotHashed      = New(keysAlone + "no hash was asked for")
)

const keysAlone = "etcd's keys were compared, and not its values, since "

// What is wrong with the etcd tier as a whole, or with its settings.
var (
	MembersUnknown   = New("the members are not known, since no endpoint has listed them")
	MembersForbidden = MembersUnknown.Within("%s (permission denied: grant the user that, or use --discover=false)")
	NobodyCurrent    = New("no etcd member answered a linearizable read")

	BadSetting     = of2[string, error]("", "--%s: %s")
	UserInEndpoint = New("an endpoint cannot hold a user or password: use --user")
	PasswordAlone  = New("--password needs --user")
	CertAlone      = New("--cert and --key go together (the etcd key that was written is --etcd-key)")
	BadKeyPair     = of1[error]("", "--cert and --key: %s")
)
