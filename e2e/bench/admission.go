package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/cert"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/webhook"
)

const (
	admissionRounds = 20
	// perEdit is how many updates of each kind are timed in one block.
	perEdit = 150
	// warmUp updates open the connection, and are not timed.
	warmUp          = 50
	updatesPerBlock = warmUp + 3*perEdit
	// takeEffect is the time that the API server gets to load a webhook configuration.
	takeEffect = 300 * time.Millisecond
)

// latencies are the samples of one side.
type latencies map[harmlessEdit][]time.Duration

// measureAdmission lets gpol-reaper and the baseline take turns on one address.
// Only one of them runs at a time, so gpol-reaper alone pays for its watches.
//
// Measured: A client's time for one Namespace update, with no verdict changing. The label that changes is read by no policy, by one,
// or by all 100. 3,000 samples of each, on each side.
// Baseline: A separate process that decodes the review and allows it, on the same address with the same certificate, and with no
// matchConditions. The two take turns in 20 blocks each. Only one runs at a time, so the cost of gpol-reaper's watches falls on its
// side alone.
// Checked: The baseline answered every update, and gpol-reaper as many as its policies read.
func measureAdmission(ctx context.Context, s scale) ([]row, error) {
	r, err := startWithoutKyverno(ctx)
	if err != nil {
		return nil, err
	}
	defer r.Stop()
	if err := r.seedPolicies(ctx); err != nil {
		return nil, err
	}
	triggers, err := r.seedTriggers(ctx, 0, 1)
	if err != nil {
		return nil, err
	}
	reaper, certDir, err := r.newDirectReplica(ctx)
	if err != nil {
		return nil, err
	}

	baseline, ours := latencies{}, latencies{}
	for range s.of(admissionRounds) {
		if err := r.dropMatchConditions(ctx); err != nil {
			return nil, err
		}
		answered, err := whileAllowing(ctx, strings.TrimPrefix(reaper.WebhookURL, "https://"), certDir, func() error {
			return baseline.block(ctx, r, triggers[0])
		})
		if err != nil {
			return nil, err
		}
		if answered != updatesPerBlock {
			return nil, fmt.Errorf("the baseline saw %d reviews, not %d", answered, updatesPerBlock)
		}
		if _, err := reaper.start(ctx, perTrigger); err != nil {
			return nil, err
		}
		if err := errors.Join(pause(ctx, takeEffect), ours.block(ctx, r, triggers[0]), reaper.reviewed(ctx, readEdits*perEdit), reaper.Stop()); err != nil {
			return nil, err
		}
	}

	var rows []row
	for _, edit := range harmlessEdits {
		what := fmt.Sprintf("Update of %s, against a webhook that only allows", edit.what)
		limit := 1.15
		if edit.label == revisionLabel {
			limit = 0.9
		}
		rows = append(rows,
			ratioRow(what+": p50", percentile(baseline[edit], 50), percentile(ours[edit], 50), limit),
			ratioRow("The same: p99", percentile(baseline[edit], 99), percentile(ours[edit], 99), 1.3))
	}
	return rows, nil
}

func (l latencies) block(ctx context.Context, r rig, trigger *corev1.Namespace) error {
	for i := range warmUp {
		if err := harmlessEdits[i%len(harmlessEdits)].apply(ctx, r, trigger); err != nil {
			return err
		}
	}
	// Kind by kind, because the watch of one update runs during the next.
	for _, edit := range harmlessEdits {
		for range perEdit {
			started := time.Now()
			if err := edit.apply(ctx, r, trigger); err != nil {
				return err
			}
			l[edit] = append(l[edit], time.Since(started))
		}
	}
	return nil
}

// dropMatchConditions has the baseline called for every update. gpol-reaper puts them back when it starts.
func (r rig) dropMatchConditions(ctx context.Context) error {
	_, err := r.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations().Patch(ctx, webhook.ConfigurationName,
		types.JSONPatchType, []byte(`[{"op":"add","path":"/webhooks/0/matchConditions","value":[]}]`), metav1.PatchOptions{})
	return errors.Join(err, pause(ctx, takeEffect))
}

// newDirectReplica has the API server call the replica itself. The harness's
// stand-in for a Service would add the same time to both sides, and flatter the ratio.
func (r rig) newDirectReplica(ctx context.Context) (reaper replica, certDir string, err error) {
	crt, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		return replica{}, "", err
	}
	certDir = r.Dir
	err = errors.Join(os.WriteFile(filepath.Join(certDir, "tls.crt"), crt, 0o600), os.WriteFile(filepath.Join(certDir, "tls.key"), key, 0o600))
	if err != nil {
		return replica{}, "", err
	}
	reaper, err = r.newReplica(ctx, cluster.ReaperOptions{Args: []string{"--cert-dir=" + certDir}})
	if err != nil {
		return replica{}, "", err
	}
	configurations := r.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	configuration, err := configurations.Get(ctx, webhook.ConfigurationName, metav1.GetOptions{})
	if err != nil {
		return replica{}, "", err
	}
	target := &configuration.Webhooks[0].ClientConfig
	target.URL, target.CABundle = new(reaper.WebhookURL+"/validate"), crt
	if _, err := configurations.Update(ctx, configuration, metav1.UpdateOptions{}); err != nil {
		return replica{}, "", err
	}
	return reaper, certDir, pause(ctx, time.Second)
}
