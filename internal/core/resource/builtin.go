package resource

import (
	"slices"

	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// IsCustom reports whether an API group is none of those that kube-apiserver itself serves.
func IsCustom(group string) bool {
	switch group {
	case "authentication.k8s.io", "authorization.k8s.io", "extensions":
		return false // they store nothing, or are no longer served
	}
	return !slices.ContainsFunc(allBuiltins, func(e Entry) bool { return e.Group == group })
}

var allBuiltins = slices.Concat(builtins, recent)

func group(name, version string, entries ...Entry) Catalog {
	for i := range entries {
		entries[i].Group, entries[i].Version = name, version
	}
	return entries
}

func namespaced(plural, kind string, short ...string) Entry {
	return Entry{Resource: tier.Resource{Plural: plural, Namespaced: true}, Kind: kind, Aliases: short}
}

func clusterWide(plural, kind string, short ...string) Entry {
	return Entry{Resource: tier.Resource{Plural: plural}, Kind: kind, Aliases: short}
}

// recent are the built-in resources whose version depends on the release and its feature gates.
// They are known only with their group, since custom resources have names such as workloads too.
var recent = slices.Concat(
	group("certificates.k8s.io", "",
		clusterWide("clustertrustbundles", "ClusterTrustBundle"),
		namespaced("podcertificaterequests", "PodCertificateRequest"),
	),
	group("coordination.k8s.io", "",
		namespaced("leasecandidates", "LeaseCandidate"),
	),
	group("internal.apiserver.k8s.io", "",
		clusterWide("storageversions", "StorageVersion"),
	),
	group("lifecycle.k8s.io", "",
		namespaced("evictionrequests", "EvictionRequest"),
		namespaced("evictions", "Eviction"),
	),
	group("resource.k8s.io", "",
		clusterWide("devicetaintrules", "DeviceTaintRule"),
		namespaced("podschedulingcontexts", "PodSchedulingContext"),
		namespaced("resourceclaimparameters", "ResourceClaimParameters"),
		clusterWide("resourceclasses", "ResourceClass"),
		namespaced("resourceclassparameters", "ResourceClassParameters"),
		clusterWide("resourcepoolstatusrequests", "ResourcePoolStatusRequest"),
	),
	group("scheduling.k8s.io", "",
		namespaced("compositepodgroups", "CompositePodGroup"),
		namespaced("podgroups", "PodGroup"),
		namespaced("workloads", "Workload"),
	),
	group("storagemigration.k8s.io", "",
		clusterWide("storageversionmigrations", "StorageVersionMigration"),
	),
)

// builtins are the stable resources that kube-apiserver stores. Tests hold both tables to client-go's.
var builtins = slices.Concat(
	group("", "v1",
		namespaced("configmaps", "ConfigMap", "cm"),
		namespaced("endpoints", "Endpoints", "ep"),
		namespaced("events", "Event", "ev"),
		namespaced("limitranges", "LimitRange", "limits"),
		clusterWide("namespaces", "Namespace", "ns"),
		clusterWide("nodes", "Node", "no"),
		namespaced("persistentvolumeclaims", "PersistentVolumeClaim", "pvc"),
		clusterWide("persistentvolumes", "PersistentVolume", "pv"),
		namespaced("pods", "Pod", "po"),
		namespaced("podtemplates", "PodTemplate"),
		namespaced("replicationcontrollers", "ReplicationController", "rc"),
		namespaced("resourcequotas", "ResourceQuota", "quota"),
		namespaced("secrets", "Secret"),
		namespaced("serviceaccounts", "ServiceAccount", "sa"),
		namespaced("services", "Service", "svc"),
	),
	group("admissionregistration.k8s.io", "v1",
		clusterWide("mutatingadmissionpolicies", "MutatingAdmissionPolicy"),
		clusterWide("mutatingadmissionpolicybindings", "MutatingAdmissionPolicyBinding"),
		clusterWide("mutatingwebhookconfigurations", "MutatingWebhookConfiguration"),
		clusterWide("validatingadmissionpolicies", "ValidatingAdmissionPolicy"),
		clusterWide("validatingadmissionpolicybindings", "ValidatingAdmissionPolicyBinding"),
		clusterWide("validatingwebhookconfigurations", "ValidatingWebhookConfiguration"),
	),
	group("apiextensions.k8s.io", "v1",
		clusterWide("customresourcedefinitions", "CustomResourceDefinition", "crd", "crds"),
	),
	group("apiregistration.k8s.io", "v1",
		clusterWide("apiservices", "APIService"),
	),
	group("apps", "v1",
		namespaced("controllerrevisions", "ControllerRevision"),
		namespaced("daemonsets", "DaemonSet", "ds"),
		namespaced("deployments", "Deployment", "deploy"),
		namespaced("replicasets", "ReplicaSet", "rs"),
		namespaced("statefulsets", "StatefulSet", "sts"),
	),
	group("autoscaling", "v2",
		namespaced("horizontalpodautoscalers", "HorizontalPodAutoscaler", "hpa"),
	),
	group("batch", "v1",
		namespaced("cronjobs", "CronJob", "cj"),
		namespaced("jobs", "Job"),
	),
	group("certificates.k8s.io", "v1",
		clusterWide("certificatesigningrequests", "CertificateSigningRequest", "csr"),
	),
	group("coordination.k8s.io", "v1",
		namespaced("leases", "Lease"),
	),
	group("discovery.k8s.io", "v1",
		namespaced("endpointslices", "EndpointSlice"),
	),
	group("events.k8s.io", "v1",
		namespaced("events", "Event", "ev"),
	),
	group("flowcontrol.apiserver.k8s.io", "v1",
		clusterWide("flowschemas", "FlowSchema"),
		clusterWide("prioritylevelconfigurations", "PriorityLevelConfiguration"),
	),
	group("networking.k8s.io", "v1",
		clusterWide("ingressclasses", "IngressClass"),
		namespaced("ingresses", "Ingress", "ing"),
		clusterWide("ipaddresses", "IPAddress", "ip"),
		namespaced("networkpolicies", "NetworkPolicy", "netpol"),
		clusterWide("servicecidrs", "ServiceCIDR"),
	),
	group("node.k8s.io", "v1",
		clusterWide("runtimeclasses", "RuntimeClass"),
	),
	group("policy", "v1",
		namespaced("poddisruptionbudgets", "PodDisruptionBudget", "pdb"),
	),
	group("rbac.authorization.k8s.io", "v1",
		clusterWide("clusterrolebindings", "ClusterRoleBinding"),
		clusterWide("clusterroles", "ClusterRole"),
		namespaced("rolebindings", "RoleBinding"),
		namespaced("roles", "Role"),
	),
	group("resource.k8s.io", "v1",
		clusterWide("deviceclasses", "DeviceClass"),
		namespaced("resourceclaims", "ResourceClaim"),
		namespaced("resourceclaimtemplates", "ResourceClaimTemplate"),
		clusterWide("resourceslices", "ResourceSlice"),
	),
	group("scheduling.k8s.io", "v1",
		clusterWide("priorityclasses", "PriorityClass", "pc"),
	),
	group("storage.k8s.io", "v1",
		clusterWide("csidrivers", "CSIDriver"),
		clusterWide("csinodes", "CSINode"),
		namespaced("csistoragecapacities", "CSIStorageCapacity"),
		clusterWide("storageclasses", "StorageClass", "sc"),
		clusterWide("volumeattachments", "VolumeAttachment"),
		clusterWide("volumeattributesclasses", "VolumeAttributesClass", "vac"),
	),
)
