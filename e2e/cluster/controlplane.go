package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

func (c *Cluster) startControlPlane(ctx context.Context) error {
	c.progress("Starting etcd and kube-apiserver")
	ports, err := c.reservePorts(3)
	if err != nil {
		return err
	}
	etcdURL, peerURL, port := "http://"+address(ports[0]), "http://"+address(ports[1]), ports[2]
	etcd := c.newProcess("etcd", Tool("etcd"),
		"--data-dir="+c.path("etcd"),
		"--listen-client-urls="+etcdURL, "--advertise-client-urls="+etcdURL,
		"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL, "--initial-cluster=default="+peerURL,
		"--unsafe-no-fsync", "--logger=zap", "--log-level=error")
	if err := etcd.start(); err != nil {
		return err
	}
	if err := c.writeCredentials("https://" + address(port)); err != nil {
		return err
	}
	c.apiServer = c.newProcess("kube-apiserver", Tool("kube-apiserver"),
		"--etcd-servers="+etcdURL,
		"--bind-address="+loopback, "--secure-port="+port,
		"--advertise-address="+loopback, "--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=10.96.0.0/16",
		"--tls-cert-file="+c.path("apiserver.crt"), "--tls-private-key-file="+c.path("apiserver.key"),
		"--token-auth-file="+c.path("tokens.csv"), "--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file="+c.path("accounts.key"), "--service-account-signing-key-file="+c.path("accounts.key"),
		// Nothing creates the default ServiceAccount, which this plugin demands of a Pod.
		"--disable-admission-plugins=ServiceAccount",
		"--profiling=false")
	// Memory is plentiful where this runs, and cores are not.
	c.apiServer.env = []string{"GOGC=300"}
	if err := etcd.waitReady(ctx, "etcd", etcdURL+"/health"); err != nil {
		return err
	}
	if err := c.startAPIServer(ctx); err != nil {
		return err
	}
	c.tasks.Go(c.keepAggregating)
	return nil
}

func (c *Cluster) writeCredentials(server string) error {
	crt, key, err := cert.GenerateSelfSignedCertKey(loopback, nil, nil)
	if err != nil {
		return err
	}
	accountsKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	token := rand.Text()
	err = errors.Join(
		os.WriteFile(c.path("apiserver.crt"), crt, 0o600),
		os.WriteFile(c.path("apiserver.key"), key, 0o600),
		os.WriteFile(c.path("accounts.key"), accountsKey, 0o600),
		os.WriteFile(c.path("tokens.csv"), []byte(token+",admin,admin,system:masters\n"), 0o600),
		writeKubeconfig(c.path("kubeconfig"), server, crt, token),
	)
	if err != nil {
		return err
	}
	return c.connect(c.path("kubeconfig"))
}

func (c *Cluster) startAPIServer(ctx context.Context) error {
	if err := c.apiServer.start(); err != nil {
		return err
	}
	return c.apiServer.waitReady(ctx, "kube-apiserver", c.Config.Host+"/readyz")
}

// RestartAPIServer kills the API server and returns when it is ready again.
func (c *Cluster) RestartAPIServer(ctx context.Context) error {
	if c.apiServer == nil {
		return fmt.Errorf("%w: its API server is not ours to restart", ErrUnsupported)
	}
	c.apiServer.kill()
	return c.startAPIServer(ctx)
}

func (c *Cluster) startControllerManager() error {
	controllers := "namespace,garbagecollector"
	if c.deployed {
		controllers += ",deployment,replicaset,job"
	}
	p := c.controllerManager(controllers)
	p.revive = true
	return p.start()
}

func (c *Cluster) controllerManager(controllers string) *process {
	return c.newProcess("kube-controller-manager", Tool("kube-controller-manager"),
		"--kubeconfig="+c.Kubeconfig, "--secure-port=0", "--leader-elect=false", "--controllers="+controllers)
}

// CollectGarbage runs the garbage collector until stop is called, unless the cluster has one.
func (c *Cluster) CollectGarbage() (stop func(), _ error) {
	if c.ControllerManager || c.Attached {
		return func() {}, nil
	}
	p := c.controllerManager("garbagecollector")
	return p.kill, p.start()
}

func (c *Cluster) path(name string) string { return filepath.Join(c.Dir, name) }
