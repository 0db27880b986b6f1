// Package observer answers one question: has the write with this version
// reached the members that I may read from next?
//
// An [Observer] hands a [Claim] to every member of every [Tier] at once,
// collects their evidence, and counts it against a [Quorum]. The result is a
// [Report], whose OK is true only when the members showed the write themselves.
// The backends are in the packages etcd and apiserver below this one.
package observer
