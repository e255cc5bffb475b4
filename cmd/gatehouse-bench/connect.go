package main

import (
	"net"
	"net/http"

	"github.com/coder/websocket"

	"github.com/gatehouse/gatehouse/cmd/internal/bridge"
	"github.com/gatehouse/gatehouse/engine/acp"
)

// way is how an editor in this process connects, for workloads with more editors than a machine can run processes.
type way struct {
	// clients names such editors in a figure.
	clients string
	connect func(*gateway) (*editor, error)
}

var (
	byBridge    = way{"bridges", (*gateway).connectByBridge}
	byWebSocket = way{"plain WebSockets", (*gateway).connect}
)

// connect opens ACP's standard WebSocket transport.
func (g *gateway) connect() (*editor, error) {
	options := &websocket.DialOptions{HTTPClient: g.target.HTTPClient(), HTTPHeader: http.Header{"Authorization": {"Bearer " + g.token}}}
	conn, _, err := websocket.Dial(g.trial.ctx, g.url+"/acp", options) //nolint:bodyclose // the connection owns the body
	if err != nil {
		return nil, err
	}
	return newEditor(g.trial.ctx, acp.NewWebSocket(conn), g.trial.project)
}

func (g *gateway) connectByBridge() (*editor, error) {
	t := g.trial
	near, far := net.Pipe()
	t.bridges.Go(func() {
		_ = bridge.Run(t.ctx, acp.NewStream(far, far), bridge.Options{Target: g.target, NoSignIn: true, Stderr: t.log}) // the editor is told
	})
	return newEditor(t.ctx, acp.NewStream(near, near), t.project)
}
