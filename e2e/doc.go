// Package e2e holds the scenarios: each changes a trigger on a real API server
// with real Kyverno, and checks which downstreams are left.
//
// E2E_REAPER=off runs them without gpol-reaper, to show where Kyverno alone
// fails. E2E_KUBECONFIG runs them on an existing cluster.
package e2e
