package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// process is a program that can be started, stopped and started again, with
// one log for all its runs.
type process struct {
	path    string
	args    []string
	env     []string
	logPath string
	// revive restarts it when it exits unasked, as a kubelet would.
	revive bool

	mu     sync.Mutex
	wanted bool
	last   *run
}

// run is one execution of a process. err is set before done is closed.
type run struct {
	*os.Process
	done chan struct{}
	err  error
}

func (r *run) running() bool {
	if r == nil {
		return false
	}
	select {
	case <-r.done:
		return false
	default:
		return true
	}
}

func (c *Cluster) newProcess(name, path string, args ...string) *process {
	p := &process{path: path, args: args, logPath: filepath.Join(c.Dir, name+".log")}
	c.onStop(p.kill)
	return p
}

func (p *process) start() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wanted = true
	return p.launch()
}

func (p *process) launch() error {
	if !p.wanted || p.last.running() {
		return nil
	}
	log, err := os.OpenFile(p.logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	cmd := exec.Command(p.path, p.args...)
	cmd.Env = append(os.Environ(), p.env...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = childAttributes()

	r := &run{done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux sends the parent-death signal when the starting thread ends, not
		// the process, so this thread is held for as long as the child lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer log.Close()
		err := cmd.Start()
		started <- err
		if err != nil {
			return
		}
		r.err = cmd.Wait()
		_, _ = fmt.Fprintf(log, "[e2e] %s ended: %s\n", filepath.Base(p.path), cmd.ProcessState)
		close(r.done)
		if p.revive {
			time.AfterFunc(time.Second, p.relaunch)
		}
	}()
	if err := <-started; errors.Is(err, fs.ErrNotExist) || errors.Is(err, exec.ErrNotFound) {
		return fmt.Errorf("%w; run `make tools build`", err)
	} else if err != nil {
		return err
	}
	r.Process, p.last = cmd.Process, r
	return nil
}

func (p *process) relaunch() {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = p.launch() // It started before; whoever waits for it reports a failure.
}

// stop asks the process to end, kills it after grace, and returns how it ended.
func (p *process) stop(grace time.Duration) error {
	p.mu.Lock()
	p.wanted = false
	r := p.last
	p.mu.Unlock()
	if r == nil {
		return nil
	}
	if grace > 0 {
		_ = r.Signal(syscall.SIGTERM)
	}
	defer time.AfterFunc(grace, func() { _ = r.Kill() }).Stop()
	<-r.done
	return r.err
}

func (p *process) kill() { _ = p.stop(0) }

// pid is 0 unless the process runs.
func (p *process) pid() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.last.running() {
		return 0
	}
	return p.last.Pid
}

func readLog(path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		return err.Error() + "\n"
	}
	return string(text)
}
