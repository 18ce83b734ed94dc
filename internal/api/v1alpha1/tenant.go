package v1alpha1

// This file has the parts of what a namespace's users may read. A decision's Message is not
// one of them: it can name sharers, clone sources and lookups anywhere in the cluster.

// Home is the namespace that the object is in, or that it is. Other cluster-scoped objects have none.
func (r ObjectRef) Home() string {
	if r.APIVersion == "v1" && r.Kind == "Namespace" {
		return r.Name
	}
	return r.Namespace
}

// ShownIn reports whether a namespace may learn the name of a downstream: one of its
// own, or a cluster-scoped one that was generated for a trigger of its own.
func (r ObjectRef) ShownIn(namespace string, trigger ObjectRef) bool {
	return r.Home() == namespace || (r.Home() == "" && trigger.Home() == namespace)
}

// Unnamed stands for an object whose name is withheld.
func (r ObjectRef) Unnamed() string { return r.Kind + " outside this namespace" }

// NameIn withholds the name of another namespace's policy.
func (r PolicyRef) NameIn(namespace string) string {
	if r.Namespace != "" && r.Namespace != namespace {
		return "(withheld)"
	}
	return r.String()
}
