package observer_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rvobserver/rvobserver/observer"
)

// This tier is made up, with one member that lags. Real ones come from the packages etcd and apiserver.
func ExampleObserver_Observe() {
	o, err := observer.New(observer.Config{Tiers: []observer.Tier{tierOf(observer.Etcd, yes, yes, lags)}})
	if err != nil {
		panic(err)
	}
	q := observer.Question{Claim: observer.Claim{Version: 42}, Timeout: time.Second}
	report := o.Observe(context.Background(), q)
	fmt.Println(errors.Is(report.Err(), observer.ErrTimeout), report.Message)

	q.Quorum.Etcd = observer.Majority
	fmt.Println(o.Observe(context.Background(), q).Verdict)
	// Output:
	// true m2 is behind, at 40; version 42 on 2 of 3 etcd members
	// observed
}

func ExampleParseQuorums() {
	quorums, _ := observer.ParseQuorums("etcd=majority,apiserver=all")
	fmt.Println(quorums.Etcd.Of(5), quorums.APIServer.Of(3))
	// Output: 3 3
}
