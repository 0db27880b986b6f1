package pipeline_test

import (
	"context"
	"log"
	"os"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/rvobserver/rvobserver/pipeline"
)

func ExampleGate() {
	config, err := clientcmd.BuildConfigFromFlags("", "kubeconfig")
	if err != nil {
		log.Fatal(err)
	}
	manifest, err := os.ReadFile("operator.yaml")
	if err != nil {
		log.Fatal(err)
	}
	// Apply the manifest, and then:
	if _, err := (pipeline.Gate{REST: config, Namespace: "shop"}).Applied(context.Background(), manifest); err != nil {
		log.Fatal(err)
	}
}
