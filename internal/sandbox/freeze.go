package sandbox

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"path"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox/link"
)

// Entries reach a follower on its msgapp stream. While that stream is down they take its
// message stream or a POST, so Freeze has to close all three ways.

const (
	// The kinds of frame on a msgapp stream.
	frameHeartbeat = 0
	frameEntries   = 1

	// msgAppPrefix starts an encoded raft message whose type, field 1, is MsgApp.
	msgAppPrefix = "\x08\x03"
	numberSize   = 8
)

// streamOf returns KIND for a request to /raft/stream/KIND/ID.
func streamOf(r *http.Request) string {
	prefix, kind := path.Split(path.Dir(r.URL.Path))
	if prefix != "/raft/stream/" {
		return ""
	}
	return kind
}

// carriesEntries reports whether a request posts a snapshot or a MsgApp. It leaves the body readable.
func carriesEntries(r *http.Request) bool {
	if r.URL.Path != "/raft" {
		return r.URL.Path == "/raft/snapshot"
	}
	body := bufio.NewReader(r.Body)
	start, _ := body.Peek(len(msgAppPrefix))
	r.Body = io.NopCloser(body)
	return string(start) == msgAppPrefix
}

// messagesUnlessFrozen splits a message stream, and drops each MsgApp while frozen is shut. Raft sends them again.
func messagesUnlessFrozen(stream io.Reader, frozen *link.Gate) func() ([]byte, error) {
	in := bufio.NewReader(stream)
	return func() ([]byte, error) {
		f := frame{in: in}
		f.take(f.number())
		if f.err != nil || frozen.IsShut() && bytes.HasPrefix(f.Bytes()[numberSize:], []byte(msgAppPrefix)) {
			return nil, f.err
		}
		return f.Bytes(), nil
	}
}

// appendFrames splits a msgapp stream. Each frame builds on the one before, so none may be dropped.
func appendFrames(stream io.Reader) func() ([]byte, error) {
	in := bufio.NewReader(stream)
	return func() ([]byte, error) {
		f := frame{in: in}
		if f.take(1); f.err != nil {
			return nil, f.err
		}
		switch f.Bytes()[0] {
		case frameHeartbeat:
		case frameEntries:
			for range f.number() {
				f.take(f.number())
			}
			f.number() // the commit index
		default:
			f.take(f.number())
		}
		if f.err != nil {
			return nil, f.err
		}
		return f.Bytes(), nil
	}
}

// admitAppend holds a msgapp frame while its receiver is frozen, and keeps the stream alive meanwhile.
func (r route) admitAppend(ctx context.Context, arrived time.Time, out io.Writer) error {
	for {
		if err := r.admit(ctx, arrived); err != nil || !r.caller.frozen.IsShut() {
			return err
		}
		if _, err := out.Write([]byte{frameHeartbeat}); err != nil {
			return err
		}
		beat, cancel := context.WithTimeout(ctx, time.Second)
		err := r.caller.frozen.Wait(beat)
		cancel()
		if errors.Is(err, context.Canceled) {
			return err
		}
	}
}

// A frame collects the bytes of one frame, and keeps the first error.
type frame struct {
	bytes.Buffer
	in  io.Reader
	err error
}

func (f *frame) take(n int64) {
	if f.err == nil {
		_, f.err = io.CopyN(&f.Buffer, f.in, n)
	}
}

func (f *frame) number() (n int64) {
	if f.take(numberSize); f.err == nil {
		_, f.err = binary.Decode(f.Bytes()[f.Len()-numberSize:], binary.BigEndian, &n)
	}
	return n
}
