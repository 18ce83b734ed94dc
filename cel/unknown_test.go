package cel_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpol-reaper/gpol-reaper/cel"
)

func TestAnUnknownFieldLeavesTheSetIncomplete(t *testing.T) {
	for field, s := range map[string]source{
		"spec.twins":                        {rest: "twins: true"},
		"spec.evaluation.synchronize.twins": {rest: "evaluation: {synchronize: {enabled: true, twins: 2}}"},
		"spec.matchConstraints.twins":       {constraints: "twins: {}"},
		"spec.generate[0].twins":            {generate: fmt.Sprintf("[{expression: %q, twins: [b]}]", oneConfigMap)},
	} {
		p := s.mustCompile(t)
		set := p.Wanted(t.Context(), account(t), &world{})
		if set.Incomplete != cel.UnknownField || !strings.HasPrefix(set.Detail, field+" ") || fmt.Sprint(set.Keys) != "[ConfigMap team/a]" {
			t.Errorf("%s: got %+v", field, set)
		}
	}
}

func TestWhatTheAPIServerDefaultsIsKnown(t *testing.T) {
	p := source{
		constraints: "matchPolicy: Equivalent, namespaceSelector: {}, objectSelector: {}",
		rest: `useServerSideApply: false, webhookConfiguration: {timeoutSeconds: 10}, evaluation: {admission: {enabled: true}, skipBackgroundRequests: true,
			generateExisting: {enabled: false}, synchronize: {enabled: false}, orphanDownstreamOnPolicyDelete: {enabled: false}}`,
	}.mustCompile(t)
	if set := p.Wanted(t.Context(), account(t), &world{}); set.Incomplete != "" || len(p.UnknownFields()) > 0 {
		t.Errorf("got %+v", set)
	}
}

func TestAdmissionIsOnByDefault(t *testing.T) {
	for rest, want := range map[string]bool{"": true, "evaluation: {admission: {}}": true, "evaluation: {admission: {enabled: false}}": false} {
		if got := (source{rest: rest}).mustCompile(t).Admission; got != want {
			t.Errorf("%q: got %t", rest, got)
		}
	}
}
