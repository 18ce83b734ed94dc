package scene

import (
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
)

// KyvernoManager is the field manager that Kyverno writes under.
const KyvernoManager = "background-controller"

// Planter returns a client that may write Kyverno's labels. Under label protection it
// poses as the background controller, so the gate sees what it creates and deletes.
func (s *Scene) Planter() client.Client {
	s.Helper()
	if !s.Protected {
		return s.Client
	}
	planter, err := s.As(cluster.BackgroundUser)
	s.Must(err)
	return planter
}

// DownstreamLabels are those that Kyverno puts on what the scene's policy generates for a trigger.
func (s *Scene) DownstreamLabels(trigger Ref) map[string]string {
	const prefix = "generate.kyverno.io/"
	gvk := trigger.GroupVersionKind()
	return map[string]string{
		"app.kubernetes.io/managed-by": "kyverno", prefix + "policy-name": s.ID,
		prefix + "trigger-group": gvk.Group, prefix + "trigger-version": gvk.Version, prefix + "trigger-kind": gvk.Kind,
		prefix + "trigger-namespace": trigger.Namespace, prefix + "trigger-name": trigger.Name, prefix + "trigger-uid": string(trigger.UID),
	}
}

// Plant writes an empty object with a downstream's labels that the running Kyverno
// does not remember, as one from before a restart. The manager says who wrote it.
func (s *Scene) Plant(ref, trigger Ref, manager string, labels ...string) Ref {
	s.Helper()
	o := object(ref)
	set := s.DownstreamLabels(trigger)
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		set[key] = value
	}
	o.SetLabels(set)
	s.Must(s.Planter().Create(s.Context(), o, client.FieldOwner(manager)))
	ref.UID = o.GetUID()
	return ref
}
