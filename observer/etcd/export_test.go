package etcd

// NewOver is New with another network.
var NewOver = newOver
