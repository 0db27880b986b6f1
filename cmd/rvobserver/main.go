// Command rvobserver tells whether a write has reached every etcd member and kube-apiserver replica.
package main

import (
	"os"

	"github.com/rvobserver/rvobserver/cmd/internal/cli"
)

func main() {
	os.Exit(cli.Main())
}
