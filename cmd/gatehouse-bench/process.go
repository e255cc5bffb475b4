package main

import (
	"context"
	"os/exec"
	"sync"
	"time"
)

// process is a started program, with whatever it starts.
type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
	// kill ends them all, and waits for the program.
	kill func()
}

func startProcess(ctx context.Context, cmd *exec.Cmd) (*process, error) {
	killGroup := ownGroup(cmd)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{cmd: cmd, exited: make(chan struct{})}
	p.kill = sync.OnceFunc(func() {
		killGroup()
		<-p.exited
	})
	go func() {
		_ = cmd.Wait() // a contender is judged by its answers
		close(p.exited)
	}()
	context.AfterFunc(ctx, p.kill)
	return p, nil
}

// await gives a process that was asked to stop some time to save its state.
func (p *process) await(patience time.Duration) {
	select {
	case <-p.exited:
	case <-time.After(patience):
	}
	p.kill()
}

// usage is the CPU time that processes have used, and their PSS in bytes.
type usage struct {
	cpu    time.Duration
	memory uint64
	// anonymous is the memory that no file backs, and that the kernel therefore cannot drop.
	anonymous uint64
}
