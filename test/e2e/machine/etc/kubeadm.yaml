apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: RELEASE
controlPlaneEndpoint: 192.0.2.254:6443
networking:
  serviceSubnet: 203.0.113.0/24
dns:
  disabled: true
proxy:
  disabled: true
apiServer:
  extraArgs:
    - {name: encryption-provider-config, value: /etc/kubernetes/pki/encryption.yaml}
etcd:
  local:
    # Three hosts share the cores of one, and a slow heartbeat should cause no election.
    extraArgs:
      - {name: heartbeat-interval, value: "300"}
      - {name: election-timeout, value: "3000"}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
failSwapOn: false
makeIPTablesUtilChains: false
oomScoreAdj: 0
# A full disk is not the host's doing, and an image that it deleted could not be pulled.
imageGCHighThresholdPercent: 100
evictionHard:
  memory.available: 1Mi
