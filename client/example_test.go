package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/rvobserver/rvobserver/client"
	"github.com/rvobserver/rvobserver/observer"
)

func ExampleClient_Observe() {
	// This stands in for "rvobserver serve" beside a cluster with a lagging member.
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"ok": false, "verdict": "timeout", "message": "m2 is behind, at 40"}`, http.StatusGatewayTimeout)
	}))
	defer service.Close()

	gate, err := client.New(client.Config{Server: service.URL})
	if err != nil {
		log.Fatal(err)
	}
	defer gate.Close()

	report, err := gate.Observe(context.Background(), observer.Question{Claim: observer.Claim{Version: 42, Key: "/app/config"}})
	switch {
	case err == nil:
		fmt.Println("safe to read")
	case errors.Is(err, observer.ErrTimeout):
		fmt.Println("ask again:", report.Message)
	default:
		fmt.Println(err)
	}
	// Output: ask again: m2 is behind, at 40
}

func ExampleRecorder() {
	ctx := context.Background()
	config, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	gate, err := client.New(client.Config{Server: "https://rvobserver.example", TokenFile: config.BearerTokenFile})
	if err != nil {
		log.Fatal(err)
	}
	writes := client.NewRecorder(gate, observer.Question{})
	configMaps := kubernetes.NewForConfigOrDie(writes.Wrap(config)).CoreV1().ConfigMaps("shop")

	if _, err := configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "app"}}, metav1.CreateOptions{}); err != nil {
		log.Fatal(err)
	}
	if err := writes.Wait(ctx); err != nil {
		log.Fatal(err)
	}
	// Whichever replica answers from its cache, the list now has the ConfigMap.
	list, err := configMaps.List(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(list.Items))
}
