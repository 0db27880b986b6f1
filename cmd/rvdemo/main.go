// Command rvdemo shows rvobserver catching a lagging member of a real, local cluster.
package main

import (
	"os"

	"github.com/rvobserver/rvobserver/cmd/internal/demo"
)

func main() {
	os.Exit(demo.Main())
}
