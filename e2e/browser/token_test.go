package browser_test

import (
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/dashboard"
)

const readers = `
{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: gpol-reaper, name: viewer}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: gpol-reaper, name: leaver}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: default, name: tenant}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: list-cleanups}
rules: [{apiGroups: [gpol-reaper.io], resources: [cleanups], verbs: [list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: gpol-reaper, name: viewers}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: list-cleanups}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:serviceaccounts:gpol-reaper"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: default, name: tenant}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: list-cleanups}
subjects: [{kind: ServiceAccount, namespace: default, name: tenant}]
`

type onePolicy struct{}

func (onePolicy) Cleanups() []*v1alpha1.Cleanup { return nil }
func (onePolicy) Status() report.Status {
	return report.Status{Policies: []report.Policy{{Name: "private-policy"}}}
}

func bearerTokens(t *testing.T, b tab, c *cluster.Cluster) {
	ctx := t.Context()
	must(t, c.Apply(ctx, readers))
	must(t, c.WaitRBAC(ctx))

	// The handler is told of an outside address, but listens on loopback.
	serveAs := func(namespace, account string) string {
		kubeconfig, err := c.KubeconfigFor(ctx, namespace, account)
		must(t, err)
		config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
		must(t, err)
		server := httptest.NewServer(dashboard.New(dashboard.Options{
			Source: onePolicy{}, Namespace: cluster.Namespace, Addr: &net.TCPAddr{IP: net.IPv4zero, Port: 8090},
			Kube: kubernetes.NewForConfigOrDie(config), Log: slog.New(slog.DiscardHandler),
		}))
		t.Cleanup(server.Close)
		return server.URL
	}
	bearer := func(namespace, account string) string {
		token, err := c.Token(ctx, namespace, account)
		must(t, err)
		return "Bearer " + token
	}
	chart, unableToReview := serveAs(cluster.Namespace, "gpol-reaper"), serveAs("default", "tenant")
	viewer := bearer(cluster.Namespace, "viewer")

	for _, attempt := range []struct {
		name, url, authorization string
		status                   int
		says                     string
	}{
		{"may list Cleanups", chart, viewer, 200, "private-policy"},
		{"no token", chart, "", 401, "Authorization: Bearer"},
		{"another scheme", chart, strings.Replace(viewer, "Bearer", "Basic", 1), 401, "Authorization: Bearer"},
		{"a truncated token", chart, viewer[:len(viewer)-10], 401, "does not accept this token"},
		{"may list them only elsewhere", chart, bearer("default", "tenant"), 403, "system:serviceaccount:default:tenant"},
		{"the review itself is refused", unableToReview, viewer, 500, "log has the cause"},
	} {
		for _, path := range []string{"/policies", "/api/v1/policies"} {
			status, body := fetch(t, attempt.url+path, func(r *http.Request) { r.Header.Set("Authorization", attempt.authorization) })
			if status != attempt.status || !strings.Contains(body, attempt.says) || status != 200 && strings.Contains(body, "private-policy") {
				t.Errorf("%s, %s: status %d, want %d with %q:\n%s", attempt.name, path, status, attempt.status, attempt.says, body)
			}
		}
	}

	// A token that has passed is remembered for ten seconds, so the proxy changes to one that was revoked before its first use.
	revoked := bearer(cluster.Namespace, "leaver")
	kubectl(t, c, "delete", "serviceaccount", "leaver", "-n", cluster.Namespace)
	target, err := url.Parse(chart)
	must(t, err)
	var token atomic.Pointer[string]
	token.Store(&viewer)
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		// The browser fetches the icon when it likes.
		if r.Out.Header.Set("Authorization", *token.Load()); strings.HasPrefix(r.In.URL.Path, "/static/") {
			r.Out.Header.Set("Authorization", viewer)
		}
	}})
	defer proxy.Close()
	b.open(t, proxy.URL+"/policies")
	token.Store(&revoked)
	b.sees(t, "#live", "No access")
	b.sees(t, "#connection", "Access was lost. The API server does not accept this token.")
	token.Store(&viewer)
	b.until(t, `document.querySelector("#connection").hidden && window.notReloaded`)
	b.do(t, chromedp.Navigate("about:blank"))
}
