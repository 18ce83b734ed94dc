package proxy

import (
	"io"
	"sync"
)

// Lag holds back the events of a resource's watches, which stay open, until catchUp is called.
func (p *Proxy) Lag(resource string) (catchUp func()) {
	caughtUp := make(chan struct{})
	var hold Hook = func(request Request) Fault {
		if request.Resource == resource {
			<-caughtUp
		}
		return nil
	}
	remove := p.add(&p.events, &hold)
	return sync.OnceFunc(func() {
		remove()
		close(caughtUp)
	})
}

type lagging struct {
	io.ReadCloser
	wait func()
}

func (l lagging) Read(data []byte) (int, error) {
	defer l.wait()
	return l.ReadCloser.Read(data)
}
