package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
)

// allowCommand makes this program the baseline: a webhook that only allows.
const allowCommand = "serve-allow"

// serveAllow prints a line once it listens and, when its input ends, how many reviews it answered.
func serveAllow(address, certDir string) error {
	var answered atomic.Int64
	server := &http.Server{ReadHeaderTimeout: 5 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil || review.Request == nil {
			http.Error(w, "not an AdmissionReview", http.StatusBadRequest)
			return
		}
		answered.Add(1)
		review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review) // The caller has hung up.
	})}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	fmt.Println("listening")
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		_ = server.Close()
	}()
	err = server.ServeTLS(listener, filepath.Join(certDir, "tls.crt"), filepath.Join(certDir, "tls.key"))
	if !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	fmt.Println(answered.Load())
	return nil
}

// whileAllowing runs work with the baseline in a process of its own, and returns how many reviews that answered.
func whileAllowing(ctx context.Context, address, certDir string, work func() error) (answered int, err error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	command := exec.CommandContext(ctx, self, allowCommand, address, certDir)
	command.Stderr = os.Stderr
	input, err := command.StdinPipe()
	if err != nil {
		return 0, err
	}
	pipe, err := command.StdoutPipe()
	if err != nil {
		return 0, err
	}
	if err := command.Start(); err != nil {
		return 0, err
	}
	output := bufio.NewReader(pipe)
	if _, err = output.ReadString('\n'); err == nil {
		err = work()
	}
	if err = errors.Join(err, input.Close()); err == nil {
		_, err = fmt.Fscan(output, &answered)
	}
	return answered, errors.Join(err, command.Wait())
}
