package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
)

func describeMachine(ctx context.Context) (string, error) {
	memory, err := procSize("/proc/meminfo", "MemTotal")
	if err != nil {
		return "", fmt.Errorf("the benchmark reads memory from /proc, so it needs Linux: %w", err)
	}
	load, err := os.ReadFile("/proc/loadavg")
	if err != nil {
		return "", err
	}
	kubernetes, err := exec.CommandContext(ctx, cluster.Tool("kube-apiserver"), "--version").Output()
	if err != nil {
		return "", fmt.Errorf("%w; run `make tools`", err)
	}
	return fmt.Sprintf("%d cores (%s), %.0f GiB, load %s before the run; %s, %s, Kyverno %s.",
		runtime.NumCPU(), runtime.GOARCH, float64(memory)/(1<<30), strings.Fields(string(load))[0],
		runtime.Version(), strings.TrimSpace(string(kubernetes)), kyvernoVersion), nil
}

// procSize reads a line such as "VmRSS:  1024 kB".
func procSize(path, field string) (size, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(text), field+":")
	var kibibytes size
	if _, err := fmt.Sscan(rest, &kibibytes); err != nil {
		return 0, fmt.Errorf("reading %s from %s: %w", field, path, err)
	}
	return kibibytes << 10, nil
}
