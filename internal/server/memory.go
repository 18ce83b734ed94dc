package server

import (
	"os"
	"runtime"
	"runtime/debug"
)

// tuneCollector lets the heap grow by 8 MiB and a fifth between collections. The
// default doubles it, which wastes most where the indexes are large. A low
// percentage alone would have a small heap collected every few reviews, so a
// ballast, which is never touched and takes no memory, sets the floor.
func tuneCollector() (done func()) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return func() {}
	}
	ballast := make([]byte, 40<<20)
	debug.SetGCPercent(20)
	return func() { runtime.KeepAlive(ballast) }
}
