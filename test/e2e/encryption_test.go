//go:build e2e && linux

package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"strings"
)

// keysFile is in a folder that kubeadm mounts in the replica's pod.
const keysFile = "/etc/kubernetes/pki/encryption.yaml"

func newKey() string {
	secret := make([]byte, 32)
	rand.Read(secret)
	return fmt.Sprintf("{name: key-%s, secret: %q}", rand.Text()[:8], base64.StdEncoding.EncodeToString(secret))
}

// encryptionConfig encrypts with the first key, and decrypts with any.
func encryptionConfig(keys ...string) string {
	return `apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
  - resources: [secrets]
    providers:
      - secretbox:
          keys: [` + strings.Join(keys, ", ") + "]"
}
