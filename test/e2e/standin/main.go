//go:build e2e && linux

// Command standin is ssh, sshd or a pod's pause container, according to the name that it is run by.
//
// A process cannot enter the PID namespace of a sibling, so each machine runs an sshd. That listens on a Unix socket in
// the cluster's folder, and so no name can lead this ssh to a real host.
package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
)

// unreachable is the exit code of ssh for a failure of its own.
const unreachable = 255

func main() {
	var code int
	var err error
	switch args := os.Args[1:]; filepath.Base(os.Args[0]) {
	case "ssh":
		code, err = ssh(args)
	case "sshd":
		err = sshd(args[0])
	case "pause":
		// kubeadm's test of the cluster passes -v, and waits for the end.
		if len(args) == 0 {
			stop := make(chan os.Signal, 1)
			signal.Notify(stop, syscall.SIGTERM)
			<-stop
		}
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", os.Args[0], err)
		code = unreachable
	}
	os.Exit(code)
}

func socketOf(host string) *net.UnixAddr {
	return &net.UnixAddr{Net: "unixpacket", Name: filepath.Join(os.Getenv("CLUSTER"), filepath.Base(host)+".ssh")}
}

// ssh sends one packet, with the command and our standard streams, and gets one byte back: the exit code.
func ssh(args []string) (int, error) {
	stdin := os.Stdin
	if len(args) > 0 && args[0] == "-n" {
		var err error
		if stdin, err = os.Open(os.DevNull); err != nil {
			return 0, err
		}
		args = args[1:]
	}
	defer stdin.Close()
	if len(args) < 2 {
		return 0, fmt.Errorf("want [-n] HOST COMMAND, not %q", args)
	}
	conn, err := net.DialUnix("unixpacket", nil, socketOf(args[0]))
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	streams := syscall.UnixRights(int(stdin.Fd()), syscall.Stdout, syscall.Stderr)
	if _, _, err := conn.WriteMsgUnix([]byte(strings.Join(args[1:], " ")), streams, nil); err != nil {
		return 0, err
	}
	var code [1]byte
	if _, err := conn.Read(code[:]); err != nil {
		return 0, fmt.Errorf("connection to %s closed: %w", args[0], err)
	}
	return int(code[0]), nil
}

func sshd(host string) error {
	_ = os.Remove(socketOf(host).Name) // The last boot left it.
	listener, err := net.ListenUnix("unixpacket", socketOf(host))
	if err != nil {
		return err
	}
	for {
		conn, err := listener.AcceptUnix()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			_, _ = conn.Write([]byte{byte(session(conn))})
		}()
	}
}

func session(conn *net.UnixConn) (code int) {
	command, control := make([]byte, 64<<10), make([]byte, syscall.CmsgSpace(3*4))
	n, controlLength, _, _, err := conn.ReadMsgUnix(command, control)
	if err != nil {
		return unreachable
	}
	messages, err := syscall.ParseSocketControlMessage(control[:controlLength])
	if err != nil || len(messages) != 1 {
		return unreachable
	}
	descriptors, err := syscall.ParseUnixRights(&messages[0])
	if err != nil || len(descriptors) != 3 {
		return unreachable
	}
	var streams [3]*os.File
	for i, descriptor := range descriptors {
		streams[i] = os.NewFile(uintptr(descriptor), "stream")
		defer streams[i].Close()
	}
	shell := exec.Command("bash", "-c", string(command[:n]))
	shell.Stdin, shell.Stdout, shell.Stderr = streams[0], streams[1], streams[2]
	_ = shell.Run()
	return shell.ProcessState.ExitCode()
}
