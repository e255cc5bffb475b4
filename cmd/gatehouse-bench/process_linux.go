package main

import (
	"os/exec"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// ownGroup makes a command lead a process group, and returns what kills that group.
func ownGroup(cmd *exec.Cmd) func() {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}

// cpuTime reads a process's CPU clock, as clock_getcpuclockid(3) names it. /proc counts only in ticks.
func cpuTime(pid int) (time.Duration, error) {
	var t unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|2), &t)
	return time.Duration(t.Nano()), err
}

// usageOf adds up the running processes and all their descendants.
func usageOf(roots []*process) (usage, error) {
	const tick = 10 * time.Millisecond
	all, err := procfs.AllProcs()
	if err != nil {
		return usage{}, err
	}
	children := map[int][]procfs.Proc{}
	for _, p := range all {
		if stat, err := p.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], p)
		}
	}
	var tree []procfs.Proc
	for _, root := range roots {
		select {
		case <-root.exited:
		default:
			p, err := procfs.NewProc(root.cmd.Process.Pid)
			if err != nil {
				return usage{}, err
			}
			tree = append(tree, p)
		}
	}
	var total usage
	for i := 0; i < len(tree); i++ {
		// A descendant that ends meanwhile counts as zero here, and then in its parent's figures.
		cpu, _ := cpuTime(tree[i].PID)
		stat, _ := tree[i].Stat()
		memory, _ := tree[i].ProcSMapsRollup()
		total.cpu += cpu + time.Duration(stat.CUTime+stat.CSTime)*tick
		total.memory += memory.Pss
		total.anonymous += memory.Anonymous
		tree = append(tree, children[tree[i].PID]...)
	}
	return total, nil
}
