package server

import (
	"bytes"
	"context"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/webhook"
)

const (
	registerRetry = time.Second
	// registerPause spaces the writes, should anything keep undoing them.
	registerPause = 100 * time.Millisecond
)

// keepRegistered applies the webhook configuration whenever what it follows from
// changes. Only the leader also undoes other edits, so that replicas never fight.
func (s *server) keepRegistered(ctx context.Context) {
	registration := webhook.Registration{
		Mutating: s.WebhookMutating, URL: s.WebhookURL, Preinstalled: s.WebhookPreinstalled, Cleanups: s.Namespace,
		Service: types.NamespacedName{Namespace: s.Namespace, Name: s.WebhookService},
	}
	resource := "validatingwebhookconfigurations"
	if s.WebhookMutating {
		resource = "mutatingwebhookconfigurations"
	}
	var (
		running sync.WaitGroup
		edited  atomic.Bool
		applied string
		last    fingerprinted
	)
	defer running.Wait()
	running.Go(func() {
		kube.Stream[*metav1.PartialObjectMetadata, *metav1.PartialObjectMetadataList]{
			Client:  s.Reader.Metadata.Resource(admissionregistrationv1.SchemeGroupVersion.WithResource(resource)),
			Options: metav1.ListOptions{FieldSelector: "metadata.name=" + webhook.ConfigurationName}, Health: &kube.Health{}, Log: s.log.With("resource", resource),
			Sink: kube.OnChange[*metav1.PartialObjectMetadata](func() {
				edited.Store(true)
				s.reregister.Raise()
			}),
		}.Run(ctx)
	})

	for next := registerPause; s.reregister.Wait(ctx, next); time.Sleep(registerPause) {
		if next = registerRetry; s.Policies.Err() != nil || s.draining.Load() {
			next = registerPause
			continue
		}
		var all []*cel.Policy
		caBundle := s.certs.CABundle()
		if s.WebhookPreinstalled && s.CertDir != "" {
			caBundle = nil // cert-manager injects it.
		}
		for _, p := range s.Policies.Set().All {
			all = append(all, p.Policy)
		}
		registration.Narrowing, registration.Gate = s.narrowing(), s.gateScope()
		wanted := last.update(registration, all, caBundle)
		if !s.registered.Load() || wanted != applied || (s.leading.Load() && edited.Swap(false)) {
			callCtx, cancel := context.WithTimeout(ctx, kube.Timeout)
			err := registration.Apply(callCtx, s.Kube.AdmissionregistrationV1(), all, caBundle)
			cancel()
			if s.registered.Store(err == nil); err != nil {
				s.log.Error("the webhook is not registered", "error", err)
				continue
			}
			applied = wanted
		}
		// Nothing announces the end of a scan that found nothing new.
		if !s.leading.Load() || !registration.Gate.Partial {
			next = time.Hour
		}
	}
}

// fingerprinted spares most edits of one policy the work on all the others.
type fingerprinted struct {
	registration webhook.Registration
	policies     []*cel.Policy
	caBundle     []byte
	fingerprint  string
}

func (f *fingerprinted) update(registration webhook.Registration, policies []*cel.Policy, caBundle []byte) string {
	if !slices.EqualFunc(f.policies, policies, webhook.CoveredAlike) || !bytes.Equal(f.caBundle, caBundle) || !reflect.DeepEqual(f.registration, registration) {
		f.fingerprint = registration.Fingerprint(policies, caBundle)
	}
	f.registration, f.policies, f.caBundle = registration, policies, caBundle
	return f.fingerprint
}
