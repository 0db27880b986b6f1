package cause

// The causes of a route to kube-apiservers that is sampled on new connections.
var (
	Sampling     = of0(Unconfirmed, "not all of its new connections have answered")
	SampleShort  = of2[version, version](Behind, "the cache is short of %d, and may be as far back as %d")
	SampleMissed = of2[int, int](NotListed, "its new connections account for %d of %d replicas that are alive: "+
		"it is sticky or a proxy, or a replica is out of rotation or has just stopped; "+
		"name the replicas themselves with --apiservers")
	SampleHasLost = of0(LostEvent, "a replica behind it has missed an event, "+
		"and holds something else for that object than its etcd: restart the replicas")
	// ObjectsTookTurns is what a yes leaves out.
	ObjectsTookTurns = New("the objects of a resource took turns on the connections, " +
		"so an event that one replica has missed may go unseen")
)

// OnSome says on how many connections of a sample something was found.
func OnSome(why *Cause, some, all int) *Cause {
	return why.Within("on %d of %d new connections, %s", some, all)
}
