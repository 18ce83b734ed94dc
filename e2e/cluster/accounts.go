package cluster

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// tokenLife outlasts a demo that someone leaves running.
const tokenLife = 30 * 24 * time.Hour

// Token returns a bearer token of a ServiceAccount.
func (c *Cluster) Token(ctx context.Context, namespace, account string) (string, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenLife.Seconds()))}}
	request, err := c.Kube.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, account, request, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("token for %s/%s: %w", namespace, account, err)
	}
	return request.Status.Token, nil
}

// KubeconfigFor returns the path of a kubeconfig that acts as a ServiceAccount.
func (c *Cluster) KubeconfigFor(ctx context.Context, namespace, account string) (string, error) {
	return c.kubeconfigVia(ctx, namespace, account, "")
}

func (c *Cluster) kubeconfigVia(ctx context.Context, namespace, account, proxy string) (string, error) {
	token, err := c.Token(ctx, namespace, account)
	if err != nil {
		return "", err
	}
	path := c.path(account + "-" + rand.Text()[:8] + ".kubeconfig")
	if proxy != "" {
		return path, writeKubeconfig(path, proxy, nil, token)
	}
	return path, writeKubeconfig(path, c.Config.Host, c.Config.CAData, token)
}

// writeKubeconfig trusts any certificate if ca is nil.
func writeKubeconfig(path, server string, ca []byte, token string) error {
	const name = "e2e"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: server, CertificateAuthorityData: ca, InsecureSkipTLSVerify: ca == nil}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
}
