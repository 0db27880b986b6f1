package apiserver_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/apiserver"
)

// Wait until every replica of the cluster in KUBECONFIG has all the ConfigMaps that were written so far.
func Example() {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		panic(err)
	}
	// Without APISERVERS, the replicas are discovered.
	tier, err := apiserver.New(apiserver.Config{REST: config, Replicas: strings.Fields(os.Getenv("APISERVERS")), Direct: true})
	if err != nil {
		panic(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go tier.Run(ctx)

	gate, err := observer.New(observer.Config{Tiers: []observer.Tier{tier}})
	if err != nil {
		panic(err)
	}
	report := gate.Observe(ctx, observer.Question{Claim: observer.Claim{Latest: true, Resource: "configmaps"}, Timeout: time.Minute})
	if err := report.Err(); err != nil {
		panic(err)
	}
	fmt.Println(report.Message)
}
