package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"time"
)

// patience bounds every wait. It is long because CI starves several clusters
// on two cores.
const patience = 3 * time.Minute

// errEnded stops a wait that can no longer succeed.
var errEnded = errors.New("it has ended")

// waitFor polls until check passes, and otherwise reports its last complaint.
func waitFor(ctx context.Context, what string, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var last error
	for pause := 10 * time.Millisecond; ; pause = min(pause*3/2, 200*time.Millisecond) {
		began := time.Now()
		err := check(ctx)
		switch {
		case err == nil:
			return nil
		case errors.Is(err, errEnded):
			return fmt.Errorf("waiting for %s: %w", what, err)
		case last == nil || ctx.Err() == nil:
			last = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w: %w", what, ctx.Err(), last)
		case <-time.After(PauseAfter(began, pause)):
		}
	}
}

// PauseAfter is how long to wait before looking again. A slow answer means a busy API server, and
// looking less often then leaves the cores to the work that is being waited for.
func PauseAfter(began time.Time, atLeast time.Duration) time.Duration {
	return max(atLeast, min(4*time.Since(began), time.Second))
}

// Like a kubelet's, these probes do not verify certificates.
var prober = &http.Client{
	Timeout:   5 * time.Second,
	Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}},
}

func probe(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := prober.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, response.Status)
	}
	return nil
}

// waitReady waits until url answers 200, and gives up if the process is gone.
func (p *process) waitReady(ctx context.Context, what, url string) error {
	return waitFor(ctx, what, func(ctx context.Context) error {
		if !p.revive && p.pid() == 0 {
			return errEnded
		}
		return probe(ctx, url)
	})
}
