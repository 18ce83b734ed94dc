package cluster

import "syscall"

// A child dies with us however we end. It has its own process group, so that
// Ctrl-C reaches only us and things stop in order.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
