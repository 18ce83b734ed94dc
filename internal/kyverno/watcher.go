package kyverno

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

const (
	// DefaultNamespace is where Kyverno's chart is usually installed.
	DefaultNamespace = "kyverno"

	webhookConfiguration = "kyverno-resource-validating-webhook-cfg"
	protectionWebhook    = "protect-generation-labels.kyverno.svc"

	// firstAnswerLimit is how long a silent API server can hold up the first Reading.
	firstAnswerLimit = 10 * time.Second
)

// Options say where Kyverno is, and what the operator says about it.
type Options struct {
	// Namespace is Kyverno's, and OwnNamespace is gpol-reaper's.
	Namespace, OwnNamespace string
	Overrides
}

// Watcher keeps a Reading up to date.
type Watcher struct {
	options Options
	reading atomic.Pointer[Reading]
	stale   kube.Signal

	controllers *source[*appsv1.Deployment, *appsv1.DeploymentList, controller]
	configs     *source[*corev1.ConfigMap, *corev1.ConfigMapList, config]
	protection  *source[*admissionregistrationv1.ValidatingWebhookConfiguration, *admissionregistrationv1.ValidatingWebhookConfigurationList, Toggle]
}

// NewWatcher returns a Watcher that knows only the overrides until it runs.
func NewWatcher(clientset kubernetes.Interface, options Options) *Watcher {
	options.Namespace = cmp.Or(options.Namespace, DefaultNamespace)
	w := &Watcher{options: options, stale: kube.NewSignal()}
	w.controllers = &source[*appsv1.Deployment, *appsv1.DeploymentList, controller]{
		client: clientset.AppsV1().Deployments(options.Namespace), read: controllerOf, changed: w.stale.Raise,
		options: metav1.ListOptions{LabelSelector: fmt.Sprintf("%s in (%s,%s)", componentLabel, admission.label, background.label)},
	}
	// All of them, since the name can change.
	w.configs = &source[*corev1.ConfigMap, *corev1.ConfigMapList, config]{
		client: clientset.CoreV1().ConfigMaps(options.Namespace), read: configOf, changed: w.stale.Raise,
	}
	w.protection = &source[*admissionregistrationv1.ValidatingWebhookConfiguration, *admissionregistrationv1.ValidatingWebhookConfigurationList, Toggle]{
		client: clientset.AdmissionregistrationV1().ValidatingWebhookConfigurations(), read: protectionOf, changed: w.stale.Raise,
		// RBAC that grants one name allows only a list of that name.
		options: metav1.ListOptions{FieldSelector: "metadata.name=" + webhookConfiguration},
	}
	w.reading.Store(options.read(w.observed()))
	return w
}

func protectionOf(c *admissionregistrationv1.ValidatingWebhookConfiguration, _ *Toggle) Toggle {
	if slices.ContainsFunc(c.Webhooks, func(w admissionregistrationv1.ValidatingWebhook) bool { return w.Name == protectionWebhook }) {
		return On
	}
	return Off
}

// Reading returns what is known now. Callers must not modify it.
func (w *Watcher) Reading() *Reading { return w.reading.Load() }

// Settings returns those of the Reading.
func (w *Watcher) Settings() Settings { return w.Reading().Settings }

func (w *Watcher) observed() observed {
	return observed{w.controllers.listing(), w.configs.listing(), w.protection.listing()}
}

// Run calls changed with the first Reading, whatever could be read, and then with
// each that differs, until ctx ends. With once, it only lists, and there is no second.
func (w *Watcher) Run(ctx context.Context, once bool, changed func(*Reading)) {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	for _, run := range []func(context.Context, bool){w.controllers.run, w.configs.run, w.protection.run} {
		running.Go(func() { run(ctx, once) })
	}
	first, cancel := context.WithTimeout(ctx, firstAnswerLimit)
	defer cancel()
	for w.observed().syncing() {
		if !w.stale.Wait(first, firstAnswerLimit) {
			break
		}
	}
	var last *Reading
	for ctx.Err() == nil {
		if next := w.options.read(w.observed()); !reflect.DeepEqual(next, last) {
			last = next
			w.reading.Store(next)
			changed(next)
		}
		if once {
			return
		}
		w.stale.Wait(ctx, time.Hour)
	}
}

// observed is what the cluster shows.
type observed struct {
	controllers listing[controller]
	configs     listing[config]
	protection  listing[Toggle]
}

func (o observed) syncing() bool {
	return errors.Is(errors.Join(o.controllers.err, o.configs.err, o.protection.err), kube.ErrSyncing)
}
