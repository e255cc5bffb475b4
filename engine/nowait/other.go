//go:build !linux

package nowait

import (
	"io"
	"net"
	"os"
)

func wrap(conn net.Conn) net.Conn { return conn }

// Writer returns the file.
func Writer(file *os.File) io.WriteCloser { return file }
