package pipeline_test

import (
	"context"
	"fmt"
	"os"
	"strings"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/rvobserver/rvobserver/pipeline"
)

// Wait until a manifest that has been applied to the cluster in KUBECONFIG is in effect on every replica.
func ExampleGate() {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		panic(err)
	}
	// Without APISERVERS, the replicas are discovered.
	gate := pipeline.Gate{REST: config, Replicas: strings.Fields(os.Getenv("APISERVERS"))}
	report, err := gate.Applied(context.Background(), []byte("{apiVersion: v1, kind: Namespace, metadata: {name: kube-system}}"))
	if err != nil {
		panic(err)
	}
	fmt.Println(report.Message)
}
