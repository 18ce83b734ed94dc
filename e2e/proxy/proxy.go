// Package proxy stands between gpol-reaper and a local API server. It records
// the requests, and lets a test act before or after any of them, or spoil it.
package proxy

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

// Hook sees a request, and returns nil to let it go on. Hooks run concurrently.
type Hook func(Request) Fault

// Proxy listens on loopback, with a certificate that nobody trusts.
type Proxy struct {
	// URL is for cluster.ReaperOptions.Server.
	URL string

	server    *httptest.Server
	upstream  *url.URL
	transport http.RoundTripper

	mu                    sync.Mutex
	requests              []Request
	before, after, events []*Hook
	// watches ends when CutWatches is called.
	watches context.Context
	cut     context.CancelFunc
}

// Start leaves out the credentials of config: each client sends its own.
func Start(config *rest.Config) (*Proxy, error) {
	upstream, err := url.Parse(config.Host)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(config))
	if err != nil {
		return nil, err
	}
	p := &Proxy{upstream: upstream, transport: transport}
	p.watches, p.cut = context.WithCancel(context.Background())
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(p.serve))
	p.server.EnableHTTP2, p.server.Config.ErrorLog = true, quiet
	p.server.StartTLS()
	p.URL = p.server.URL
	return p, nil
}

// Broken connections are what this package is for.
var quiet = log.New(io.Discard, "", 0)

// Close cuts every connection.
func (p *Proxy) Close() {
	_ = p.server.Listener.Close() // First, so that no client connects again.
	p.server.CloseClientConnections()
	p.server.Close()
	utilnet.CloseIdleConnectionsFor(p.transport)
}

// Before runs a hook before each request is passed on. After a Fault, the API server never sees it.
func (p *Proxy) Before(hook Hook) (remove func()) { return p.add(&p.before, &hook) }

// After runs a hook when the API server has answered, and the client has not heard yet.
// A Fault takes the place of that answer.
func (p *Proxy) After(hook Hook) (remove func()) { return p.add(&p.after, &hook) }

func (p *Proxy) add(hooks *[]*Hook, hook *Hook) (remove func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	*hooks = append(*hooks, hook)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		*hooks = slices.DeleteFunc(*hooks, func(other *Hook) bool { return other == hook })
	}
}

func (p *Proxy) run(hooks *[]*Hook, request Request) Fault {
	p.mu.Lock()
	current := slices.Clone(*hooks)
	p.mu.Unlock()
	for _, hook := range current {
		if fault := (*hook)(request); fault != nil {
			return fault
		}
	}
	return nil
}

// CutWatches breaks every open watch.
func (p *Proxy) CutWatches() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
	p.watches, p.cut = context.WithCancel(context.Background())
}

// Requests returns all that have arrived, in order, without Body and Code.
func (p *Proxy) Requests() []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.requests)
}

// record also returns the context that bounds a watch which arrives now.
func (p *Proxy) record(request Request) context.Context {
	p.mu.Lock()
	defer p.mu.Unlock()
	request.Body = nil
	p.requests = append(p.requests, request)
	return p.watches
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	request, err := parse(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	if watches := p.record(request); request.Verb == "watch" {
		defer context.AfterFunc(watches, cancel)()
	}
	r = r.WithContext(ctx)

	fault := p.run(&p.before, request)
	if fault != nil {
		fault(w, r)
		return
	}
	fault = Drop // If the API server is down.
	(&httputil.ReverseProxy{
		Transport: p.transport, ErrorLog: quiet,
		Rewrite: func(out *httputil.ProxyRequest) { out.SetURL(p.upstream) },
		ModifyResponse: func(response *http.Response) error {
			request.Code = response.StatusCode
			if fault = p.run(&p.after, request); fault != nil {
				return http.ErrAbortHandler
			}
			if request.Verb == "watch" {
				response.Body = lagging{response.Body, func() { p.run(&p.events, request) }}
			}
			return nil
		},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { fault(w, r) },
	}).ServeHTTP(w, r)
}
