package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"slices"
	"time"
)

const (
	lifetime    = 365 * 24 * time.Hour
	renewBefore = lifetime / 3
	// overlap is how long a new CA is in the bundle before it signs what we
	// serve, so that every replica and API server has it by then.
	overlap = time.Hour
	// backdate allows for clocks that run behind ours.
	backdate = time.Hour
)

// keyring is what replicas share. The zero value is an empty one.
type keyring struct {
	// cas are newest first.
	cas []*x509.Certificate
	// caKey belongs to cas[0].
	caKey   *ecdsa.PrivateKey
	serving *tls.Certificate
}

// renew returns the keyring as it should be now: the same, if nothing is due.
func (k keyring) renew(now time.Time, hosts []string) (keyring, error) {
	var err error
	if len(k.cas) == 0 || now.After(k.cas[0].NotAfter.Add(-renewBefore)) {
		if k, err = k.withNewCA(now); err != nil {
			return keyring{}, fmt.Errorf("create a CA: %w", err)
		}
	}
	k.cas = slices.DeleteFunc(slices.Clone(k.cas), func(ca *x509.Certificate) bool { return now.After(ca.NotAfter) })

	// Hosts are only ever added, or replicas with different ones would undo each other.
	have := k.hosts()
	want := slices.Compact(slices.Sorted(slices.Values(slices.Concat(have, hosts))))
	if slices.Equal(have, want) && k.servable(now) {
		return k, nil
	}
	if k.serving, err = k.issue(now, want); err != nil {
		return keyring{}, fmt.Errorf("issue a certificate for %q: %w", want, err)
	}
	return k, nil
}

// servable reports whether the serving certificate is signed by the newest CA,
// or by an older one while the newest is still spreading.
func (k keyring) servable(now time.Time) bool {
	if k.serving == nil || now.After(k.serving.Leaf.NotAfter) {
		return false
	}
	signer := slices.IndexFunc(k.cas, func(ca *x509.Certificate) bool { return k.serving.Leaf.CheckSignatureFrom(ca) == nil })
	return signer == 0 || signer > 0 && now.Before(k.cas[0].NotBefore.Add(backdate+overlap))
}

// hosts returns the names of the serving certificate, sorted.
func (k keyring) hosts() []string {
	if k.serving == nil {
		return nil
	}
	hosts := slices.Clone(k.serving.Leaf.DNSNames)
	for _, ip := range k.serving.Leaf.IPAddresses {
		hosts = append(hosts, ip.String())
	}
	slices.Sort(hosts)
	return hosts
}

func (k keyring) withNewCA(now time.Time) (keyring, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return keyring{}, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: fmt.Sprintf("gpol-reaper-ca@%d", now.Unix())},
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.Add(lifetime),
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}
	ca, err := sign(template, key, template, key)
	if err != nil {
		return keyring{}, err
	}
	return keyring{cas: append([]*x509.Certificate{ca}, k.cas...), caKey: key, serving: k.serving}, nil
}

func (k keyring) issue(now time.Time, hosts []string) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "gpol-reaper"},
		NotBefore:   now.Add(-backdate),
		NotAfter:    k.cas[0].NotAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	leaf, err := sign(template, key, k.cas[0], k.caKey)
	if err != nil {
		return nil, err
	}
	return &tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: key, Leaf: leaf}, nil
}

func sign(template *x509.Certificate, key *ecdsa.PrivateKey, ca *x509.Certificate, caKey *ecdsa.PrivateKey) (*x509.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, ca, key.Public(), caKey)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}
