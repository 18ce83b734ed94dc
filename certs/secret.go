package certs

import (
	"crypto/ecdsa"
	"crypto/tls"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// The Secret's layout, which SelfSigned documents. Clusters store it: never rename these.
const (
	bundleKey = "ca.crt"
	caKeyKey  = "ca.key"
	certKey   = corev1.TLSCertKey
	keyKey    = corev1.TLSPrivateKeyKey

	ownerLabel = "app.kubernetes.io/managed-by"
	owner      = "gpol-reaper"
)

func newSecret(name string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{ownerLabel: owner}},
		Type:       corev1.SecretTypeTLS,
	}
}

func (k keyring) encode() (map[string][]byte, error) {
	bundle, err1 := certutil.EncodeCertificates(k.cas...)
	caKey, err2 := keyutil.MarshalPrivateKeyToPEM(k.caKey)
	cert, err3 := certutil.EncodeCertificates(k.serving.Leaf)
	key, err4 := keyutil.MarshalPrivateKeyToPEM(k.serving.PrivateKey)
	return map[string][]byte{bundleKey: bundle, caKeyKey: caKey, certKey: cert, keyKey: key}, errors.Join(err1, err2, err3, err4)
}

// decode names only the entries that are wrong: a parser's error may quote a key.
func decode(data map[string][]byte) (keyring, error) {
	cas, err := certutil.ParseCertsPEM(data[bundleKey])
	if err != nil {
		return keyring{}, fmt.Errorf("%s holds no certificates", bundleKey)
	}
	signer, err := tls.X509KeyPair(data[bundleKey], data[caKeyKey])
	caKey, ok := signer.PrivateKey.(*ecdsa.PrivateKey)
	if err != nil || !ok || !cas[0].IsCA {
		return keyring{}, fmt.Errorf("%s and %s are not a CA and its key", bundleKey, caKeyKey)
	}
	k := keyring{cas: cas, caKey: caKey}
	// A damaged pair is simply issued again, which changes nothing that clients trust.
	if serving, err := tls.X509KeyPair(data[certKey], data[keyKey]); err == nil {
		k.serving = &serving
	}
	return k, nil
}
