// Package uninstall removes what gpol-reaper left in a cluster. It needs neither
// Kyverno nor our own CRD, and begins the deletion of no downstream.
package uninstall

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/gpol-reaper/gpol-reaper/internal/cli/display"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/leader"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/reports"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/urwriter"
	"github.com/gpol-reaper/gpol-reaper/webhook"
)

// Options say where to look.
type Options struct {
	Namespace, KyvernoNamespace string
	// Wait is how long a server has to give up the Lease.
	Wait time.Duration
	// DryRun only names the held objects.
	DryRun bool
	// Say reports one step.
	Say func(format string, args ...any)
}

type uninstaller struct {
	Options
	reader    *kube.Reader
	clientset kubernetes.Interface
}

// Run does every step that it can, and returns the errors of the others.
func Run(ctx context.Context, config *rest.Config, options Options) (err error) {
	u := uninstaller{Options: options}
	if u.clientset, err = kubernetes.NewForConfig(config); err != nil {
		return err
	}
	if u.reader, err = kube.NewReader(config); err != nil {
		return err
	}
	if u.DryRun {
		u.sayHolds(ctx, config)
		return nil
	}
	if err := u.awaitLease(ctx); err != nil {
		return err
	}
	u.sayHolds(ctx, config)
	return errors.Join(
		u.removeWebhooks(ctx),
		urwriter.New(u.reader.Dynamic, urwriter.Options{Namespace: u.KyvernoNamespace}).Purge(ctx),
		u.removeReports(ctx),
		u.removeFinalizers(ctx),
	)
}

// awaitLease waits for the leader to go, since it could write another request, or register again, behind us.
func (u uninstaller) awaitLease(ctx context.Context) error {
	var holder string
	deadline := time.Now().Add(u.Wait)
	return wait.PollUntilContextCancel(ctx, 250*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		lease, err := u.clientset.CoordinationV1().Leases(u.Namespace).Get(ctx, leader.LeaseName, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return true, nil
		} else if err != nil {
			return false, fmt.Errorf("finding out whether gpol-reaper still runs: %w", err)
		}
		term := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
		current := ptr.Deref(lease.Spec.HolderIdentity, "")
		switch {
		case current == "" || lease.Spec.RenewTime == nil || time.Since(lease.Spec.RenewTime.Time) > term:
			return true, nil
		case time.Now().After(deadline):
			return false, fmt.Errorf("gpol-reaper still runs: %s holds the Lease %s/%s; stop every replica first", current, u.Namespace, leader.LeaseName)
		case current != holder:
			holder = current
			u.Say("Waiting up to %s for %s to give up the Lease.", u.Wait, holder)
		}
		return false, nil
	})
}

func (u uninstaller) removeWebhooks(ctx context.Context) error {
	var errs []error
	for kind, remove := range map[string]func(context.Context, string, metav1.DeleteOptions) error{
		"ValidatingWebhookConfiguration": u.clientset.AdmissionregistrationV1().ValidatingWebhookConfigurations().Delete,
		"MutatingWebhookConfiguration":   u.clientset.AdmissionregistrationV1().MutatingWebhookConfigurations().Delete,
	} {
		if err := remove(ctx, webhook.ConfigurationName, metav1.DeleteOptions{}); err == nil {
			u.Say("Deleted %s %s.", kind, webhook.ConfigurationName)
		} else if !apierrors.IsNotFound(err) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (u uninstaller) removeReports(ctx context.Context) error {
	var errs []error
	for _, api := range reports.APIs {
		removed, err := reports.Remove(ctx, reports.ClientOf(u.reader), api)
		if removed > 0 {
			u.Say("Deleted %s in %s.", display.Count(removed, "report", "reports"), api.Resource.Group)
		}
		// The Job of an earlier chart may not list them, and its server could write none.
		if errors.Is(err, reports.ErrUnlistable) {
			u.Say("Skipped %s, which this account may not list or which does not answer.", api)
		} else {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
