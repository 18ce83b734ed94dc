package server

import admissionregistrationv1 "k8s.io/api/admissionregistration/v1"

// gateOperations are those that the gate may refuse.
func (s *server) gateOperations() []admissionregistrationv1.OperationType {
	switch {
	case s.Observe || s.Gate == "off":
		return nil
	case s.Gate == "all" && s.recordsGate.Load() && s.Kyverno().UpdatesInPlace():
		return []admissionregistrationv1.OperationType{admissionregistrationv1.Create, admissionregistrationv1.Delete}
	}
	return []admissionregistrationv1.OperationType{admissionregistrationv1.Create}
}
