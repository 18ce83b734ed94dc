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
	const ballastSize = 40 << 20
	// The chart sets GOMEMLIMIT to the container's limit, which also has to hold the binary's own pages.
	// The collector counts the ballast against it, though that takes no memory, and so leaves room for them.
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	ballast := make([]byte, ballastSize)
	debug.SetGCPercent(20)
	return func() { runtime.KeepAlive(ballast) }
}
