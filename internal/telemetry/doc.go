// Package telemetry tells the operator what happened: in the log, the metrics and Kubernetes
// Events. No label of a metric carries an object's name, other than a policy's.
package telemetry
