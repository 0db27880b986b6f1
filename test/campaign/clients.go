package main

import (
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rvobserver/rvobserver/internal/sandbox"
)

// dial makes a connection that never repeats a call, and fails it at once while the member is down.
func dial(m *sandbox.Member) *grpc.ClientConn {
	const pause = 20 * time.Millisecond
	conn, err := grpc.NewClient("passthrough:///"+m.Addr,
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(), grpc.WithDisableRetry(),
		grpc.WithStaticStreamWindowSize(1<<20), grpc.WithStaticConnWindowSize(1<<20),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{BaseDelay: pause, Multiplier: 1, MaxDelay: pause}, MinConnectTimeout: patience,
		}))
	if err != nil {
		panic(err) // nothing is dialled yet, so only the options above can be wrong
	}
	return conn
}

// number is zero for anything but a number.
func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}
