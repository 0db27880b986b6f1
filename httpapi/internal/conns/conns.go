// Package conns keeps track of a server's connections, to keep them within the limit of open files and to end them cleanly.
package conns

import (
	"container/list"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
)

const (
	// keptFiles is for the members' connections and for files. A low limit is shared half and half.
	keptFiles = 1024
	// A caller has this long to send a request on a connection that is new, or has just had an answer.
	newGrace, idleGrace = time.Second, 500 * time.Millisecond
)

// Listener accepts a connection only while the process has files to spare.
// It closes idle ones to make room, the oldest first.
type Listener struct {
	net.Listener
	limit int
	// changed has room for one signal: a connection has closed or become idle.
	changed, closed chan struct{}
	closing         sync.Once

	mu sync.Mutex
	// open maps each connection to its element of idle, which is nil while it has a request.
	open map[net.Conn]*list.Element
	idle list.List
}

type idleConn struct {
	net.Conn
	// graceEnds is when it stops being likely that a request is on its way.
	graceEnds time.Time
}

// New wraps a listener, for a process that may have that many files open. The server must call Track.
func New(l net.Listener, files int) *Listener {
	return &Listener{
		Listener: l, limit: files - min(files/2, keptFiles),
		changed: make(chan struct{}, 1), closed: make(chan struct{}), open: map[net.Conn]*list.Element{},
	}
}

// Accept is part of net.Listener.
func (l *Listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	for !l.makeRoom() {
		select {
		case <-l.changed:
		case <-l.closed:
			return conn, nil
		}
	}
	return conn, nil
}

func (l *Listener) makeRoom() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.open) >= l.limit && l.idle.Len() > 0 {
		oldest, _ := l.idle.Remove(l.idle.Front()).(idleConn)
		delete(l.open, oldest.Conn)
		// Closing TLS would write, and so could block.
		if secure, ok := oldest.Conn.(*tls.Conn); ok {
			oldest.Conn = secure.NetConn()
		}
		_ = oldest.Close()
	}
	return len(l.open) < l.limit
}

// Close is part of net.Listener.
func (l *Listener) Close() (err error) {
	l.closing.Do(func() {
		close(l.closed)
		err = l.Listener.Close()
	})
	return err
}

// Track is for http.Server.ConnState.
func (l *Listener) Track(conn net.Conn, state http.ConnState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	element, known := l.open[conn]
	if !known && state != http.StateNew {
		return // makeRoom has closed it.
	}
	if element != nil {
		l.idle.Remove(element)
	}
	switch state {
	case http.StateActive:
		l.open[conn] = nil
		return
	case http.StateNew:
		l.open[conn] = l.idle.PushBack(idleConn{conn, time.Now().Add(newGrace)})
	case http.StateIdle:
		l.open[conn] = l.idle.PushBack(idleConn{conn, time.Now().Add(idleGrace)})
	default:
		delete(l.open, conn)
	}
	async.Signal(l.changed)
}

// NearlyFull reports whether the connections with a request leave little room. No more should be kept waiting then,
// so that probes and answers from memory still get in.
func (l *Listener) NearlyFull() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.open)-l.idle.Len() > l.limit-l.limit/8
}

// Quiet reports whether no connection has a request, or is likely to bring one.
func (l *Listener) Quiet() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	quiet := len(l.open) == l.idle.Len()
	for e := l.idle.Back(); quiet && e != nil; e = e.Prev() {
		conn, _ := e.Value.(idleConn)
		quiet = time.Now().After(conn.graceEnds)
	}
	return quiet
}
