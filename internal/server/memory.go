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
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	// The chart sets GOMEMLIMIT to the container's limit, which also has to hold some 50 MiB of the binary's own
	// pages. The collector counts the ballast against it, which leaves room for most; a sixteenth does for the rest.
	limit := debug.SetMemoryLimit(-1)
	debug.SetMemoryLimit(limit - limit/16)
	// In pieces: the runtime zeroes, and so makes resident, all of an allocation that overlaps memory used before.
	var ballast [40][]byte
	for i := range ballast {
		ballast[i] = make([]byte, 1<<20)
	}
	debug.SetGCPercent(20)
	return func() { runtime.KeepAlive(ballast) }
}
