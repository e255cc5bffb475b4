// Package nowait reads and writes without telling Go's scheduler, where the kernel will not block.
//
// An ordinary system call wakes the runtime's monitor thread if the process was idle, in case the call
// lasts. Between two deltas the process always is idle, and that thread then costs a quarter of a delta's CPU.
// It still wakes for every timer, garbage collection and other system call, so long work is preempted.
//
// Only Linux has such calls here. Elsewhere connections and files are used as they are.
package nowait

import (
	"context"
	"net"
)

// Dial is the type of net.Dialer's DialContext.
type Dial = func(ctx context.Context, network, address string) (net.Conn, error)

// Dialer returns a Dial whose TCP connections use this package's calls.
func Dialer(dial Dial) Dial {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		return wrap(conn), err
	}
}

// Listener accepts TCP connections that use this package's calls.
type Listener struct{ net.Listener }

// Accept implements net.Listener.
func (l Listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return wrap(conn), err
}
