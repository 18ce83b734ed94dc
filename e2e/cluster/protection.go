package cluster

import (
	"context"
	_ "embed"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The users that Kyverno's two controllers are to the API server.
const (
	AdmissionUser  = accounts + admission
	BackgroundUser = accounts + background

	accounts = "system:serviceaccount:" + KyvernoNamespace + ":"
)

// LabelRefusal is in the error of a write that label protection refuses.
const LabelRefusal = "Kyverno generate labels can only be set by Kyverno"

//go:embed protection.yaml
var protection string

// As returns a client that admission takes for a user, and that has an administrator's rights.
func (c *Cluster) As(user string) (client.Client, error) {
	config := rest.CopyConfig(c.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: user, Groups: []string{"system:masters"}}
	return client.New(config, client.Options{Scheme: c.Client.Scheme(), Mapper: c.Client.RESTMapper()})
}

// protects tries a labelled object on a dry run, which tells for the real webhook and the stand-in alike.
func (c *Cluster) protects(ctx context.Context) (bool, error) {
	err := c.Client.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Name: ProbeName, Namespace: metav1.NamespaceDefault, Labels: map[string]string{"generate.kyverno.io/policy-name": ProbeName},
	}}, client.DryRunAll)
	if err != nil && strings.Contains(err.Error(), LabelRefusal) {
		return true, nil
	}
	return false, err
}

// waitProtection returns when label protection is enforced, if the cluster has it.
func (c *Cluster) waitProtection(ctx context.Context) error {
	if !c.Protected {
		return nil
	}
	return waitFor(ctx, "label protection", func(ctx context.Context) error {
		protected, err := c.protects(ctx)
		if err == nil && !protected {
			return errors.New("it is not enforced yet")
		}
		return err
	})
}
