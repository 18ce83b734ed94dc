//go:build !linux

package cluster

import "syscall"

// With no parent-death signal, a child stays in our process group, where at
// least Ctrl-C reaches it.
func childAttributes() *syscall.SysProcAttr { return nil }
