package server

import (
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/internal/controller/gate"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/webhook"
)

// gateRefuses says what the gate may refuse if it is asked. Whether it is asked is up to gateScope.
func (s *server) gateRefuses() gate.Refuses {
	settings := s.Kyverno()
	// While the version is not known, what was registered for a known one stays in force.
	mayBe119 := settings.Version == nil || settings.ScopesByTrigger()
	return gate.Refuses{
		Recreation: s.Gate != "off" && !s.Observe,
		Deletion:   s.Gate == "all" && s.recordsGate.Load() && settings.UpdatesInPlace(),
		Protected:  s.Gate == "all" && mayBe119,
		Unlabelled: s.Gate != "off" && mayBe119,
	}
}

// gateScope lets every replica add kinds, and only a leader that has looked everywhere drop one.
// Observe mode adds none, and leaves the DELETEs that enforce mode has registered.
func (s *server) gateScope() *webhook.GateScope {
	generated, complete := s.Index.Generated()
	refuses := s.gateRefuses()
	scope := &webhook.GateScope{
		User: s.Kyverno().BackgroundUser, RetainUser: s.Kyverno().BackgroundUserGuessed, Resources: everyVersion(generated), Partial: !complete || !s.leading.Load(),
	}
	if refuses.Recreation {
		scope.Operations = append(scope.Operations, admissionregistrationv1.Create)
	}
	scope.RetainDeletes = s.Observe && refuses.Protected
	// 1.19.0 deletes what it means to update, which a volume would not survive either.
	holds := refuses.Protected && s.recordsGate.Load() && s.Kyverno().ScopesByTrigger()
	scope.Holds.Retain = refuses.Protected && (scope.Partial || s.Observe || !holds)
	// Kyverno may remember a name for as long as it runs.
	scope.Unlabelled.Retain = refuses.Unlabelled
	if refuses.Deletion && !s.Observe {
		scope.Operations = append(scope.Operations, admissionregistrationv1.Delete)
	}
	if holds {
		for _, kind := range s.Catalog.Watchable() {
			if s.Protects(kind.GroupKind) {
				scope.Holds.Resources = append(scope.Holds.Resources, everyVersion([]kube.Kind{kind})...)
			}
		}
	}
	if refuses.Unlabelled && !s.Observe && s.Kyverno().ScopesByTrigger() {
		scope.Unlabelled.Resources = scope.Resources
	}
	return scope
}

func everyVersion(kinds []kube.Kind) (resources []schema.GroupVersionResource) {
	for _, kind := range kinds {
		for _, version := range kind.Versions {
			resources = append(resources, kind.At(version))
		}
	}
	return resources
}
