package install

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	admissionapply "k8s.io/client-go/applyconfigurations/admissionregistration/v1"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/yaml"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
)

// certManager does by hand what cert-manager's controllers, which do not run
// here, do with the chart's Certificate and annotation.
type certManager struct {
	ca  *x509.Certificate
	key *ecdsa.PrivateKey
}

func (s site) newKey() *ecdsa.PrivateKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	s.must(err)
	return key
}

func (s site) newCertManager() certManager {
	key := s.newKey()
	ca, err := cert.NewSelfSignedCACert(cert.Config{CommonName: "test"}, key)
	s.must(err)
	return certManager{ca, key}
}

// issue follows the webhook's annotation to its Certificate, writes that one's
// Secret, injects the CA, and returns the new serving certificate.
func (m certManager) issue(s site) []byte {
	s.Helper()
	namespace, name, _ := strings.Cut(s.webhookConfiguration().Annotations["cert-manager.io/inject-ca-from"], "/")
	var spec struct {
		SecretName  string   `json:"secretName"`
		DNSNames    []string `json:"dnsNames"`
		IPAddresses []net.IP `json:"ipAddresses"`
	}
	s.must(yaml.Unmarshal([]byte(s.kubectl("-n", namespace, "get", "certificates.cert-manager.io", name, "-o", "jsonpath={.spec}")), &spec))

	key := s.newKey()
	template := &x509.Certificate{DNSNames: spec.DNSNames, IPAddresses: spec.IPAddresses, NotBefore: m.ca.NotBefore, NotAfter: m.ca.NotAfter}
	leaf, err := x509.CreateCertificate(rand.Reader, template, m.ca, key.Public(), m.key)
	s.must(err)
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	s.must(err)
	encode := func(der []byte) []byte {
		return pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: der})
	}

	as := metav1.ApplyOptions{FieldManager: "cert-manager", Force: true}
	secret := coreapply.Secret(spec.SecretName, cluster.Namespace).WithData(map[string][]byte{"tls.crt": encode(leaf), "tls.key": keyPEM, "ca.crt": encode(m.ca.Raw)})
	_, err = s.Kube.CoreV1().Secrets(cluster.Namespace).Apply(s.Context(), secret, as)
	s.must(err)
	injection := admissionapply.ValidatingWebhookConfiguration(release).WithWebhooks(admissionapply.ValidatingWebhook().
		WithName(s.webhookConfiguration().Webhooks[0].Name).WithClientConfig(admissionapply.WebhookClientConfig().WithCABundle(encode(m.ca.Raw)...)))
	_, err = s.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations().Apply(s.Context(), injection, as)
	s.must(err)
	return leaf
}

const review = `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
	"uid": "1", "operation": "UPDATE", "name": "a", "dryRun": true,
	"kind": {"version": "v1", "kind": "Namespace"}, "resource": {"version": "v1", "resource": "namespaces"},
	"object": {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a"}},
	"oldObject": {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a"}}}}`

// renewUnderTraffic sends reviews, each on a new connection, from before a
// renewal until every replica serves the new certificate.
func (m certManager) renewUnderTraffic(s site) {
	roots := x509.NewCertPool()
	roots.AddCert(m.ca)
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots}}}
	send := func() ([]byte, error) {
		response, err := client.Post(s.ServiceURL()+"/validate", "application/json", strings.NewReader(review))
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if !bytes.Contains(body, []byte(`"allowed":true`)) {
			return nil, errors.Join(err, fmt.Errorf("%s: %s", response.Status, body))
		}
		return response.TLS.PeerCertificates[0].Raw, nil
	}
	old, err := send()
	s.must(err)

	// The Service takes the replicas in turn, so a run this long has met them all.
	const run = 20
	var served []byte
	result := make(chan error, 1)
	go func() {
		var err error
		for renewed, deadline := 0, time.Now().Add(patience); err == nil && renewed < run; renewed++ {
			if served, err = send(); bytes.Equal(served, old) {
				renewed = 0
			}
			if time.Now().After(deadline) {
				err = errors.New("a replica still serves the old certificate")
			}
		}
		result <- err
	}()
	renewed := m.issue(s)
	s.must(<-result)
	if !bytes.Equal(served, renewed) {
		s.Error("the replicas serve a certificate other than the mounted one")
	}
}
