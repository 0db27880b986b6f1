package resource

import (
	"errors"
	"strings"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// ParseOverride reads an entry of kube-apiserver's --etcd-servers-overrides.
// It names the store after what it holds, as "plural.group". The name is empty for an entry that
// kube-apiserver ignores: one for a custom resource, for CRDs or APIServices, or for Events by their other group.
func ParseOverride(entry string) (store string, endpoints []string, err error) {
	groupResource, servers, _ := strings.Cut(strings.TrimSpace(entry), "#")
	group, plural, _ := strings.Cut(groupResource, "/")
	if plural == "" || servers == "" || strings.Contains(plural, "/") {
		return "", nil, badOverride("want group/resource#url;url, such as /events#https://10.0.0.1:2379")
	}
	if IsCustom(group) || isExtension(group) || group == "events.k8s.io" {
		return "", nil, nil
	}
	if plural == "*" {
		return "", nil, badOverride("a * is not matched here: give one entry for each resource, such as apps/deployments#url")
	}
	return tier.Resource{Group: group, Plural: plural}.String(), strings.Split(servers, ";"), nil
}

func badOverride(why string) error {
	return cause.BadSetting("etcd-servers-overrides", errors.New(why))
}

// Store returns the name that ParseOverride gives to a store of r.
func Store(r tier.Resource) string {
	if r.Group == "events.k8s.io" {
		r.Group = "" // Both groups serve the same Events, which are stored as the core group's.
	}
	return r.String()
}
