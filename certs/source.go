// Package certs keeps the webhook's serving certificate fresh: from mounted
// files, or self-signed and shared between replicas through a Secret.
package certs

import (
	"context"
	"crypto/tls"
)

// Source is a serving certificate that changes over time. It is safe for concurrent use.
type Source interface {
	// GetCertificate fits tls.Config.GetCertificate.
	GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error)
	// CABundle returns the PEM certificates that clients must trust, or nil if they are not known.
	CABundle() []byte
	// Run keeps the source fresh until ctx ends, and calls changed when CABundle changes. Call it once.
	Run(ctx context.Context, changed func()) error
}
