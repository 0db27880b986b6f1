package cause

import (
	"time"

	"github.com/rvobserver/rvobserver/versioner"
)

type version = versioner.Version

// The causes that both tiers share. Each continues "m2 is behind: ", or stands alone after "m2: ".
var (
	Silent            = of0(NoAnswer, "no answer")
	SilentFor         = of1[time.Duration](NoAnswer, "has not answered for %v")
	SilentAtDeadline  = of0(NoAnswer, "no answer by the deadline")
	SilentWhenOpening = of1[time.Duration](NoAnswer, "no answer within %v")
	Disconnected      = of1[Text](ConnectionFailed, "%s")
	Missing           = of1[int](NotListed, "not listed, though at least %d are expected")
	Unwatched         = of0(NotListed, "is no longer watched")
	SameMemberAs      = of1[string]("", "the same server as %s")

	WatchEnded     = of0(WatchRestarted, "its watch ended")
	WatchStalled   = of2[version, version](WatchRestarted, "its watch stalled at %d, short of %d")
	WentBack       = of2[version, version](WatchRestarted, "went back from %d to %d")
	Comparing      = of0(Unconfirmed, "is being compared with the others")
	NotCurrent     = of0(Unconfirmed, "answers, but cannot show that it is current")
	ReadUnanswered = of0(Unconfirmed, "has not answered a read in time")
	Lagging        = of1[time.Duration](Behind, "lacks a write that is more than %v old")

	IsDelete       = of1[version](OtherEvent, "version %d is a delete; to confirm a delete, use {expect=delete}")
	IsWrite        = of1[version](OtherEvent, "version %d is a write and not a delete; to confirm a write, use {expect=write}")
	NotTouched     = of1[version](OtherWrite, "version %d did not change that key or object")
	NothingWatched = of1[version](OtherWrite, "nothing that is watched was written at version %d")
	IsAbsent       = of0(Absent, "it is absent")
	OfOtherUID     = of1[version](OtherUID, "version %d is of an object with that name but another uid")

	OtherObject       = of1[string](Contradicted, "it holds something else for that key or object than %s")
	OtherChanges      = of1[string](Contradicted, "it shows other changes at that version than %s")
	OtherContents     = of1[string](Contradicted, "its store has other contents than %s")
	OtherEvents       = of1[string](Contradicted, "its watch showed other changes than that of %s")
	InATie            = of1[Text](Tied, "%s, and no side has more votes")
	FoundDiverged     = of1[Text](KnownDiverged, "as found earlier, %s")
	RepairUnconfirmed = of0(KnownDiverged, "it was found to have diverged, and has not been read again since it reconnected")
)

// The causes of a replica whose etcd is, or may be, another than that of the rest.
var (
	OtherStore = of1[string](OtherCluster, "it uses another etcd than %s, as when each has its own copy of a snapshot: "+
		"keep clients off one of them, and compare their --etcd-servers")
	NotOfEndpoints = of0(OtherCluster, "what it stores is not in the etcd of --endpoints: "+
		"check that the kubeconfig is of that cluster, "+
		"and that --etcd-prefix and --etcd-servers-overrides are as on the replica")
	StoreUnconfirmed = of0(Unconfirmed, "has not been shown to use the same etcd as the rest")
)

// What is wrong with a tier's count as a whole. Each stands alone, and takes what its servers are called.
var (
	NoneThere   = of2[string, version](Behind, "none of the %s is past %d, so all are stuck or the version is wrong")
	TooFewLeft  = of1[string]("", "too few %s would be left, or not all of them were checked")
	QuorumAbove = of2[int, string]("", "the quorum is above the %d %s known, so more were awaited")
)

// StillQueued is the cause of a member that is pending because of our own limits. It blames nobody, and stands alone.
var StillQueued = of0(Queued, "rvobserver's own requests were still queued: raise {timeout=}, or ask about less at once")

// AcceptAbsent follows the members that lack a key or object.
var AcceptAbsent = New("check the name or, if it may rightly be absent, use {expect=any}")

// NoKeysThere is why a comparison that was narrowed to nothing is no yes.
var NoKeysThere = of0(Absent, "etcd has no key under that prefix")

// The causes of a comparison that has not ended. They blame nobody, and all but the first stand alone.
var (
	BeingCompared  = of0(Queued, "its data is still being compared")
	LeftUncompared = of0(Queued, "its data was not compared to the end, since another replica is wrong")
	ComparedSoFar  = of2[string, int64](Queued, "the comparison of the %s is %d percent done")
	PartlyCompared = of2[Text, time.Duration](Queued, "%s: raise {timeout=} to %v, or give none")
	BarelyCompared = of1[string](Queued, "the comparison of the %s had only begun: raise {timeout=}, or give none")
)

// ComparisonDenied adds the way out to why we may not compare a member.
func ComparisonDenied(why *Cause) *Cause {
	return why.Within("%s; for positions alone, use {hash=false}")
}

// FoundDifferent adds the way to the keys to what a comparison has found.
func FoundDifferent(why *Cause) *Cause { return why.Within("%s (rvobserver diff names what differs)") }

// What a yes leaves out, which its verdict line says.
var (
	PositionsAlone      = New("only positions were checked, and no data was compared")
	LeftOutForRights    = of1[string]("", "left out, since we may not list them: %s")
	LeftOutUneven       = of1[string]("", "left out, since only some replicas serve them: %s")
	NotKubernetes       = New("no replica was asked, since Kubernetes keeps no key outside --etcd-prefix")
	PrefixSparesCaches  = New("no replica was compared, since a prefix selects etcd keys")
	NoCachesConfigured  = New("no replica was compared, since no resource is configured")
	OnlyWatchPrefix     = New("only the keys under --watch-prefix were compared, since the user may read no others")
	NobodyToCompareWith = New("there is only one etcd member, so nothing could contradict it")
	ListsAlone          = of2[int, int]("", "%d of %d cached objects were also read from etcd (rvobserver diff reads all)")
	KeysUnread          = New("not every cache was held against etcd's keys, which could not be read")
	StoresUntested      = New("the replicas were not tested for using one etcd, which takes their Leases in kube-system")
	TiersUntested       = New("etcd and the replicas were not tested for being of one cluster, which takes their Leases on both")
)

// What the service and the status say of their own comparisons. Each stands alone.
var (
	ServiceComparing = of1[string](Queued, "the service is still comparing the %s: ask again, or raise {timeout=}")
	ComparisonPutOff = of2[string, time.Duration](PutOff, "%s has restarted twice within a minute, "+
		"so the service compares it again in %v: ask then, or raise {timeout=}")
	NotYetCompared        = of1[string](Queued, "the data of the %s has not been compared yet")
	NotCompared           = of2[string, Text]("", "the data of %s could not be compared: %s")
	ComparisonStalled     = of1[time.Duration]("", "the comparison got no further for %v")
	ComparedBeforeRestart = of1[string]("", "%s was last compared before it restarted")
)

// The warnings, which say what an answer does not cover.
var (
	OnlyMainEtcd   = New("only the main etcd was asked: for one of --etcd-servers-overrides, give its resource")
	EndpointUnused = of2[string, string]("", "the endpoint %s is not counted: %s")
	HasDiverged    = of1[string]("", "%s is known to have diverged, so other reads from it may be wrong")
)

// The questions that the configured tiers cannot answer. Each continues the name of a field.
var (
	NeedsAPIServers       = New("no apiserver tier is configured: give --kubeconfig, or ask etcd alone with {tier=etcd}")
	KeyNeedsEtcd          = New("no etcd tier is configured: give --endpoints, or name the object with resource and name")
	KeyNotOnAPIServers    = New("apiservers know no keys: name the object with resource and name, or ask etcd with {tier=etcd}")
	EffectNeedsAPIServers = New("is shown only by apiservers, and none is asked: give --kubeconfig, and leave out {tier=etcd}")
	UIDNeedsAPIServers    = New("is known only to apiservers, and none is asked: give --kubeconfig, and leave out {tier=etcd}")
	VersionNeedsEtcd      = New("the version came from etcd, but no etcd tier is asked: give --endpoints")
	PrefixNeedsEtcd       = New("selects etcd keys, but no etcd tier is compared: give --endpoints, or narrow the caches with {resource=configmaps}")
	PrefixExcludes        = New("no key of those objects is under it: leave it out")
	HashNotOffered        = New("is not offered by the service, which compares by itself: leave it out")
	NothingToCompare      = New("there is nothing to compare: name the caches with {resource=configmaps}")
)
