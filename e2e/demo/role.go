package main

import (
	_ "embed"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

//go:embed role.yaml
var rolePolicy string

const showRole = "get rolebinding contractors --namespace shop"

// role is "" while the binding does not exist.
func (d *demo) role() (string, error) {
	binding, err := d.Kube.RbacV1().RoleBindings("shop").Get(d.ctx, "contractors", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "", nil
	}
	return binding.RoleRef.Name, err
}

// lowerRole shows an update that Kyverno cannot make: the role of a binding is immutable.
func (d *demo) lowerRole() error {
	say("Another policy binds the contractors to the role in a namespace's label")
	if err := errors.Join(d.Apply(d.ctx, rolePolicy), d.WaitPolicy(d.ctx, "", "contractor-access")); err != nil {
		return err
	}
	err := d.Apply(d.ctx, "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {contractors: admin}}}")
	if err = errors.Join(err, d.until("Kyverno to generate in shop", func() (bool, error) {
		role, err := d.role()
		return role != "", err
	}), d.kubectl(showRole)); err != nil {
		return err
	}

	say("With Kyverno alone, the role is lowered to view")
	if err := d.kubectl("label namespace shop contractors=view --overwrite"); err != nil {
		return err
	}
	time.Sleep(kyvernosChance)
	if role, err := d.role(); role != "admin" {
		return errors.Join(errors.New("the RoleBinding of shop should have stayed admin"), err)
	}
	defer fmt.Print("They are still admin, and would stay so for good.\n\n")
	return d.kubectl(showRole)
}

func (d *demo) mendRole() error {
	say("gpol-reaper finds that the contractors' binding is not what the policy renders, and has it replaced")
	done, err := d.record("shop", api.Done)
	if err != nil {
		return err
	}
	showTimeline(done)
	if role, err := d.role(); role != "view" {
		return errors.Join(errors.New("the RoleBinding of shop should be view"), err)
	}
	return d.kubectl(showRole)
}
