package server

import (
	"cmp"
	"fmt"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

// This file says what the objects of the random histories contain, as CEL for us and as Go for the model of Kyverno.

// An object's data says where its contents are from. Labels would not: tenants forge them.
const fromPolicy, fromTenant, fromForger = "policy", "tenant", "forger"

const (
	ownerLabel, roleLabel   = "owner", "role"
	firstOwner, firstRole   = "ada", "admin"
	intruder, randomPattern = "mallory", "[a-z]{8}"
)

// contents are the parts of an object that can be repeated.
type contents struct{ from, role, owner, password string }

// lookedUp is what the policies read beside the trigger.
type lookedUp struct {
	switchedOff     bool
	owner, password string
}

func lookedUpIn(cluster *kubetest.Server) lookedUp {
	set := cluster.Get("secrets", switchKey).GetLabels()
	return lookedUp{set["state"] == "off", set[ownerLabel], contentsOf(cluster.Get("secrets", cloneSource)).password}
}

// renders takes a trigger's labels.
func (o output) renders(labels map[string]string, read lookedUp) contents {
	c := contents{from: fromPolicy}
	switch o.owner {
	case ownedByLabel:
		c.owner = cmp.Or(labels[ownerLabel], firstOwner)
	case ownedByLookup:
		c.owner = cmp.Or(read.owner, firstOwner)
	}
	switch o.kind {
	case kindBinding:
		c.role = cmp.Or(labels[roleLabel], firstRole)
	case kindSecret:
		c.password = read.password
	}
	return c
}

func (o output) cel() string {
	if o.kind == kindSecret {
		return "dyn(resource.Get('v1', 'secrets', 'vault', 'password'))"
	}
	label := func(of, key, otherwise string) string {
		return fmt.Sprintf("dyn(%s.metadata.?labels[?'%s'].orValue('%s'))", of, key, otherwise)
	}
	name, owner, data, rest := "'"+o.name+"'", label("object", ownerLabel, firstOwner), "'from': dyn('policy')", ""
	if strings.HasSuffix(o.name, "-") {
		name += " + object.metadata.name"
	}
	if o.owner == ownedByLookup {
		owner = label("resource.Get('v1', 'secrets', 'a', 'switch')", ownerLabel, firstOwner)
	}
	switch {
	case o.kind == kindBinding:
		rest = fmt.Sprintf(", 'roleRef': dyn({'kind': dyn('ClusterRole'), 'name': %s}), 'subjects': dyn([{'kind': dyn('User'), 'name': %s}])", label("object", roleLabel, firstRole), owner)
	case o.owner != unowned:
		data += ", 'owner': " + owner
	case o.random:
		data += ", 'token': dyn(random('" + randomPattern + "'))"
	}
	return fmt.Sprintf("dyn({'apiVersion': dyn('%s'), 'kind': dyn('%s'), 'metadata': dyn({'name': %s}), 'data': dyn({%s})%s})",
		modelResources[o.kind].GroupVersion(), o.kind, name, data, rest)
}

// writeTo leaves the object as the API server would store it.
func (c contents) writeTo(o *kubetest.Object) {
	setField(o, c.from, "data", "from")
	switch {
	case c.role != "":
		o.Object["roleRef"] = map[string]any{"apiGroup": rbacv1.GroupName, "kind": "ClusterRole", "name": c.role}
		o.Object["subjects"] = []any{map[string]any{"apiGroup": rbacv1.GroupName, "kind": "User", "name": c.owner}}
	case c.owner != "":
		setField(o, c.owner, "data", "owner")
	}
	if c.password != "" {
		setField(o, c.password, "data", "password")
		o.Object["type"] = "Opaque"
	}
}

func contentsOf(o *kubetest.Object) contents {
	c := contents{textField(o.Object, "data", "from"), textField(o.Object, "roleRef", "name"), textField(o.Object, "data", "owner"), textField(o.Object, "data", "password")}
	if subjects, _, _ := unstructured.NestedSlice(o.Object, "subjects"); len(subjects) > 0 {
		c.owner = textField(subjects[0].(map[string]any), "name")
	}
	return c
}
