package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"
)

func alive(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

func TestChildDiesWithAKilledParent(t *testing.T) {
	const marker = "E2E_TEST_IS_PARENT"
	c := bare(t)
	if os.Getenv(marker) != "" {
		child := c.newProcess("child", "sleep", "600")
		check(t, child.start())
		fmt.Println(child.pid())
		time.Sleep(patience)
		return
	}
	parent := c.newProcess("parent", os.Args[0], "-test.run="+t.Name())
	parent.env = []string{marker + "=1", "TMPDIR=" + c.Dir}
	check(t, parent.start())
	var child int
	check(t, waitFor(t.Context(), "the child's pid", func(context.Context) (err error) {
		child, err = strconv.Atoi(strings.TrimSpace(readLog(parent.logPath)))
		return err
	}))
	if !alive(child) {
		t.Fatal("the child does not run")
	}
	parent.kill()
	check(t, waitFor(t.Context(), "the child to die", func(context.Context) error {
		if alive(child) {
			return errors.New("it lives")
		}
		return nil
	}))
}

func TestChildOutlivesTheThreadThatAskedForIt(t *testing.T) {
	child := bare(t).newProcess("child", "sleep", "600")
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // Never unlocked, so the thread ends with the goroutine.
		started <- child.start()
	}()
	check(t, <-started)
	time.Sleep(200 * time.Millisecond)
	if child.pid() == 0 {
		t.Error(readLog(child.logPath))
	}
}
