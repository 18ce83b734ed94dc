package server

import (
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno"
)

// Options are the flags of serve.
type Options struct {
	Namespace, KyvernoNamespace string
	KyvernoOverrides            kyverno.Overrides
	// Gate is "all", "recreation" or "off".
	Gate string
	// PolicyReports being off removes those that were written before.
	PolicyReports bool

	WebhookAddr, HTTPAddr, DashboardAddr string
	WebhookURL, WebhookService           string
	WebhookMutating, WebhookPreinstalled bool
	CertDir, CertSecret                  string
	DashboardTrustProxy                  bool

	judge.Settings
	Managers []string
	records.Retention

	LeaderElect                                                       bool
	SweepInterval, LeaseDuration, UpdateRequestTimeout, ShutdownDelay time.Duration
}

// Validate names the flag that is wrong.
func (o Options) Validate() error {
	for _, d := range []struct {
		flag         string
		value, least time.Duration
	}{
		{"--sweep-interval", o.SweepInterval, 100 * time.Millisecond},
		{"--lease-duration", o.LeaseDuration, 2 * time.Second},
		{"--update-request-timeout", o.UpdateRequestTimeout, 100 * time.Millisecond},
		{"--history-max-age", o.MaxAge, time.Second},
		{"--shutdown-delay", o.ShutdownDelay, 0},
	} {
		if d.value < d.least {
			return fmt.Errorf("%s must be at least %s, not %s", d.flag, d.least, d.value)
		}
	}
	if o.MaxCount < 1 {
		return errors.New("--history-max-count must be at least 1")
	}
	if o.WebhookURL != "" {
		if u, err := url.Parse(o.WebhookURL); err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
			return fmt.Errorf("--webhook-url must look like https://host:port, not %q", o.WebhookURL)
		}
	}
	return nil
}

// hosts are the names under which the API server calls the webhook.
func (o Options) hosts() []string {
	if u, err := url.Parse(o.WebhookURL); err == nil && u.Hostname() != "" {
		return []string{u.Hostname()}
	}
	return []string{o.WebhookService + "." + o.Namespace + ".svc"}
}

func (o Options) kyverno() kyverno.Options {
	return kyverno.Options{Namespace: o.KyvernoNamespace, OwnNamespace: o.Namespace, Overrides: o.KyvernoOverrides}
}
