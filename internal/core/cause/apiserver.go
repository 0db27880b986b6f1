package cause

// The causes of a kube-apiserver replica. A Text among their particulars is a right or a scope, which may hold a Private.
var (
	NotAPIServer    = of0(WrongServer, "its answer is not that of a kube-apiserver")
	NoHTTP2         = of0(WrongServer, "it does not speak HTTP/2, so it is a front proxy or a balancer of requests: name the replicas with --apiservers")
	RequestBalancer = of0(WrongServer, "it is a balancer of requests, which hides who answers: "+
		"balance TCP connections, or name the replicas with --apiservers")
	NotOurs = of0(OtherCluster, "it is of another cluster than the other replicas: its namespace kube-system has another uid")

	ReplicaUntrusted   = of1[string](TLS, "its TLS certificate is not trusted (%s): check the kubeconfig's certificate-authority")
	ReplicaRefusesCert = of1[string](TLS, "TLS refuses the client certificate (%s)")
	ReplicaWithoutTLS  = of0(TLS, "it does not speak TLS: check the address and port")

	Unauthorized      = of0(Credentials, "the credentials are refused (401): check the kubeconfig's token or client certificate")
	CredentialsLapsed = of0(Credentials, "the credentials have lapsed, and are being read again")
	CredentialsBroken = of1[string](Credentials, "the kubeconfig's credentials cannot be loaded: %s")
	Grant             = of1[Text](Forbidden, "forbidden (403): grant %s")
	SliceRight        = New("get on endpointslices.discovery.k8s.io in namespace default, or name the replicas with --apiservers")
	LeaseRight        = New("list on leases.coordination.k8s.io in namespace kube-system")
	StartRight        = New("get on the URL /metrics/slis")

	NotThroughBalancer = of0(ConnectionFailed, "no connection through the balancer lands on it: it has stopped, or is out of rotation")
	AliveUnreached     = of0(NotListed, "it is alive, and no connection has reached it: it is out of rotation, "+
		"has just stopped, or started in the same 10 ms as another")
	LeaseUntraced = of1[string](NotListed, "its Lease has lapsed, and it may be cut off from etcd and serve stale data: if that host is gone, "+
		"run kubectl delete lease -n kube-system -l kubernetes.io/hostname=%s, or give --min-members apiserver=N")
	NodeWithoutReplica = of0(NotListed, "it is a Node of the control plane, and no replica runs there")
	NoLeases           = of0(NotListed, "the cluster has no identity Leases to count its replicas by: give --min-members apiserver=N")
	Uncounted          = of0(NotListed, "the search for more replicas has not ended")
	LeasesUnread       = of1[Text](NotListed, "the replicas' Leases cannot be read: %s")
	NodesUnread        = of1[Text](NotListed, "the Nodes of the control plane cannot be read: %s")

	NotFound        = of1[Text](NotServed, "does not serve that yet (404 for %s)")
	Redefined       = of0(NotServed, "it gave another object than was asked for: the resource may have been defined anew")
	Unresolved      = of1[string](NotServed, "%s")
	WebhookFails    = of0(OutOfService, "cannot serve that resource, because its conversion webhook fails: see the replica's log")
	Undecryptable   = of0(OutOfService, "cannot serve that resource, because it cannot decrypt a stored object: see the replica's log")
	Undecodable     = of0(OutOfService, "cannot serve that resource, because it cannot decode a stored object: see the replica's log")
	CacheUnfilled   = of0(OutOfService, "cannot serve that resource, because it fails to list it from etcd: see the replica's log")
	Overloaded      = of0(NotReady, "is starting, stopping or overloaded (429)")
	JustStarted     = of0(NotReady, "has just started")
	RefusesForNow   = of1[Text](NotReady, "is not ready, and so far refuses %s")
	MayNotListAll   = of0(NotReady, "is not ready, so it may not list every resource")
	FailsReadyz     = of0(NotReady, "it fails /readyz")
	ReadyzSilent    = of0(NotReady, "its /readyz has not answered")
	ReplicaAnswers  = of2[string, Text](ServerError, "answers %s for %s")
	DiscoveryFailed = of0(ServerError, "its discovery of resources failed")
	ListBroke       = of0(ServerError, "its list broke off")

	WatchBroke      = of0(ConnectionFailed, "its watch broke off")
	WatchOverdue    = of0(WatchRestarted, "its watch stalled")
	WatchEndedEarly = of0(WatchRestarted, "it ended its watch early")
	WatchTooOld     = of0(WatchRestarted, "its watch fell out of its cache's history")

	Unaudited        = of0(NoEtcd, "its etcd does not answer it, so its cache cannot be trusted")
	NoConsistentRead = of0(Unconfirmed, "it has not finished a consistent read, as when its cache is stale or its etcd is slow or cut off")
	WriteNotShown    = of1[string](Unconfirmed, "it is past that version, but has not shown a write of %s there")
	EtcdBehind       = of1[version](Behind, "its etcd is at %d")
	StillCached      = of0(Behind, "its cache still holds the object")
	CacheLags        = of1[string](Behind, "its cache of %s differs from its etcd, and does not catch up")
	BehindIn         = of1[string](Behind, "in %s")
	QuietCache       = New("its cache rests at an older version, and holds the same objects as etcd")

	ScopeUnchanged = of2[version, Text](OtherWrite, "version %d did not change %s; for the version of a list, use {expect=reached}")
	NoneChanged    = of1[version](OtherWrite, "version %d changed none of the configured resources; name its resource with {resource=}")
	NotInEtcd      = of1[version](OtherWrite, "its etcd has no write of that object at version %d, as after a restore")
	GoneUntraced   = of1[version](NoHistory, "the object of version %d is gone without a delete, as after a restore")
	NameReused     = of0(OtherUID, "the object with that name has another uid")
	ObjectStands   = of0(StillExists, "the object still exists")
	Terminating    = of0(StillExists, "the object is still there, waiting for its finalizers or grace period; ask again once it is gone")
	CacheExpired   = of1[version](NoHistory, cachePast+"name the object with {name=}, or use {expect=reached}")
	ObjectExpired  = of1[version](NoHistory, cachePast+"ask for latest with that name, or use {expect=reached}")

	AheadOfEtcd  = of0(CacheAhead, "its cache holds writes that its etcd has lost, as after a restore: restart this replica")
	MissedEvent  = of0(LostEvent, "its cache has missed an event, and holds something else for an object than its etcd: restart this replica")
	MayHaveLost  = of0(LostEvent, "its cache has missed an event that another replica has: restart this replica, or grant get on that resource to show that no harm was done")
	WrongObjects = of1[string](CacheDiffers, "its cache of %s differs from its etcd: restart this replica")
	StoreDiffers = of0(Contradicted, "its etcd member gives something else for some objects than another replica's")
	WrongObject  = of0(CacheDiffers, "its cache holds something else for that object than its etcd: restart this replica")
)

const cachePast = "its cache is past version %d and no longer has the history of it; "

// What is wrong with the apiserver tier as a whole, or with its settings.
var (
	NoSlice          = of0(NotListed, "there is no EndpointSlice default/kubernetes: name the replicas with --apiservers")
	EmptySlice       = of0(NotListed, "the EndpointSlice default/kubernetes lists no replica")
	ReplicasUnknown  = New("the replicas are not known")
	ReplicasUnnamed  = New("the replicas have not all said who they are")
	ReplicasChanged  = New("the replicas have just changed")
	ResourceUnlisted = New("no replica has listed that resource")
	NothingListed    = New("the replicas have not listed their resources")
	LookingUp        = New("the configured resources are being looked up")
	WatchesFull      = of1[int]("", "the limit of %d watched resources is reached, and none is idle")
	BeingCounted     = New("the replicas are still being counted")
	MayBeSurvivor    = of1[string]("", "%s has not said who it is, and may be another address of a replica that must stay: "+
		"if it is not, ask for latest with only the others in --apiservers")
	CannotLookUp = of2[Private, Text]("", "apiserver: cannot look up the resource %.80q: %s")
	APIDown      = of2[Private, string]("", "apiserver: cannot look up the resource %.80q, since the API %s is down: see kubectl get apiservices")
	NoNamespace  = of1[string]("", "the namespace %s does not exist: create it, or give another --canary-namespace")
	NoServer     = New("kubeconfig: it names no server: want one such as https://host:6443, or give --apiservers")

	NeedsResource  = New("apiservers have one cache for each resource: say which with {resource=configmaps}, or ask etcd alone with {tier=etcd}")
	EveryNotServed = New("* is not offered by the service, which watches what it is asked about: name a resource or a category, or run check without --server")
	InOtherStore   = of1[string]("", "%s are kept in another etcd, where the same version is another write: "+
		"say which resource was written with {resource=configmaps}, or ask the main etcd alone with {tier=etcd}")
	UnknownPlural = of1[Private]("", "only an apiserver knows the plural of %.80q: give --kubeconfig, "+
		"or name the object with the resource as PLURAL.GROUP, such as widgets.example.com")
)
