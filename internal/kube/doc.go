// Package kube talks to the API server: discovery, list and watch, and reads that are
// strict about what counts as "does not exist".
package kube
