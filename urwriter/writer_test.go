package urwriter_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
	"github.com/gpol-reaper/gpol-reaper/urwriter"
)

const (
	requests = "updaterequests"
	timeout  = 10 * time.Second
	ours     = "app.kubernetes.io/managed-by=gpol-reaper"
)

var deletion = urwriter.Request{Policy: "p", Delete: true}

type rig struct {
	*testing.T
	*urwriter.Writer
	cluster *kubetest.Server
}

func inBubble(t *testing.T, test func(r rig)) {
	synctest.Test(t, func(t *testing.T) {
		cluster := kubetest.New()
		test(rig{t, urwriter.New(dynamic.NewForConfigOrDie(cluster.Config()), urwriter.Options{Namespace: "kyverno", Timeout: timeout}), cluster})
	})
}

type sending struct {
	urwriter.Receipt
	err    error
	done   chan struct{}
	cancel func()
}

// send returns once the request is as far as it gets without time passing.
func (r rig) send(request urwriter.Request, trigger string) *sending {
	ctx, cancel := context.WithCancel(r.Context())
	s := &sending{done: make(chan struct{}), cancel: cancel}
	go func() {
		defer close(s.done)
		s.Receipt, s.err = r.Send(ctx, request, urwriter.Trigger{Name: trigger}, nil)
	}()
	r.Cleanup(func() { <-s.done })
	synctest.Wait()
	return s
}

func (r rig) wantEnd(s *sending, want urwriter.State) {
	r.Helper()
	if <-s.done; s.State != want || (s.err != nil) != (want == "") {
		r.Errorf("it ended as %q with the error %v, want %q", s.State, s.err, want)
	}
}

// wantPending takes the number of triggers in each request, in rising order.
func (r rig) wantPending(want ...int) {
	r.Helper()
	synctest.Wait()
	var got []int
	for _, key := range r.cluster.Keys(requests) {
		request := r.cluster.Get(requests, key)
		triggers, _, _ := unstructured.NestedSlice(request.Object, "spec", "ruleContext")
		if got = append(got, len(triggers)); kubetest.State(request) != "Pending" {
			r.Errorf("%s is not marked Pending", key)
		}
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		r.Errorf("the requests have %v triggers, want %v", got, want)
	}
}

func TestALoneRequestGoesAtOnceAndThoseBehindItShareOne(t *testing.T) {
	inBubble(t, func(r rig) {
		all := []*sending{r.send(deletion, "first")}
		r.wantPending(1)
		for i := range 130 {
			all = append(all, r.send(deletion, fmt.Sprint(i)))
		}
		all = append(all, r.send(urwriter.Request{Policy: "p"}, "generating"))
		r.wantPending(1, 1)
		time.Sleep(time.Second)
		r.wantPending(1, 1, 30, 100)
		for _, key := range r.cluster.Keys(requests) {
			r.cluster.End(key, "Completed")
		}
		for _, s := range all {
			r.wantEnd(s, urwriter.Completed)
		}
	})
}

func TestAtMostFiftyAreOutstanding(t *testing.T) {
	inBubble(t, func(r rig) {
		for i := range 52 {
			r.send(urwriter.Request{Policy: fmt.Sprint(i)}, "x")
		}
		fifty := slices.Repeat([]int{1}, 50)
		r.wantPending(fifty...)
		r.cluster.End(r.cluster.Keys(requests)[0], "Completed")
		r.wantPending(fifty...)
	})
}

func TestARequestThatKyvernoIgnoresIsTakenBack(t *testing.T) {
	for request, after := range map[urwriter.Request]time.Duration{deletion: timeout, {Policy: "p"}: 6 * timeout} {
		inBubble(t, func(r rig) {
			s := r.send(request, "x")
			if r.wantEnd(s, urwriter.TimedOut); s.FinishedAt.Sub(s.CreatedAt) != after {
				r.Errorf("%+v ended after %s, want %s", request, s.FinishedAt.Sub(s.CreatedAt), after)
			}
			r.wantPending()
		})
	}
}

func TestARequestThatKyvernoGivesUpHasFailed(t *testing.T) {
	inBubble(t, func(r rig) {
		s := r.send(deletion, "x")
		r.cluster.End(r.cluster.Keys(requests)[0], "Failed")
		r.wantEnd(s, urwriter.Failed)
	})
}

func TestOneTriggersDoubtTakesASharedRequestBack(t *testing.T) {
	inBubble(t, func(r rig) {
		r.send(deletion, "first")
		early, late, other := r.send(deletion, "early"), r.send(deletion, "late"), r.send(deletion, "other")
		early.cancel()
		time.Sleep(time.Second)
		r.wantEnd(early, "")
		r.wantPending(1, 2)
		late.cancel()
		r.wantPending(1)
		r.wantEnd(late, urwriter.Cancelled)
		r.wantEnd(other, urwriter.Cancelled)
	})
}

func TestNoRequestIsLeftUnmarked(t *testing.T) {
	broken := errors.New("connection reset")
	for name, fault := range map[string]func(*kubetest.Server){
		"the create's answer is lost": func(s *kubetest.Server) { s.FailAnswer("create", broken) },
		"the mark is refused":         func(s *kubetest.Server) { s.Fail("patch", kubetest.ErrForbidden) },
		"the mark's answer is lost":   func(s *kubetest.Server) { s.FailAnswer("patch", broken) },
		"the mark hangs":              func(s *kubetest.Server) { s.Hold("patch") },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r rig) {
				fault(r.cluster)
				r.wantEnd(r.send(deletion, "x"), "")
				r.wantPending()
			})
		})
	}
}

func TestPurgeSparesKyvernosRequestsAndThoseThatAreFollowed(t *testing.T) {
	inBubble(t, func(r rig) {
		r.send(deletion, "x")
		r.cluster.Apply(kubetest.Plain("UpdateRequest", "kyverno/theirs"))
		want := r.cluster.Keys(requests)
		r.cluster.Apply(kubetest.Plain("UpdateRequest", "kyverno/stale", ours))
		if err := r.Purge(r.Context()); err != nil || !slices.Equal(r.cluster.Keys(requests), want) {
			r.Errorf("%q are left, with the error %v", r.cluster.Keys(requests), err)
		}
	})
}

func TestPurgeUnmarkedDeletesOnlyWhatNobodyWillMark(t *testing.T) {
	inBubble(t, func(r rig) {
		mark := func(name string) {
			r.cluster.Edit(requests, "kyverno/"+name, func(o *kubetest.Object) { o.Object["status"] = map[string]any{"state": "Pending"} })
		}
		r.cluster.Hold("patch")
		r.send(deletion, "about to be marked")
		r.cluster.Apply(kubetest.Plain("UpdateRequest", "kyverno/theirs"))
		r.cluster.Apply(kubetest.Plain("UpdateRequest", "kyverno/marked", ours))
		mark("marked")
		r.cluster.Apply(kubetest.Plain("UpdateRequest", "kyverno/marked-meanwhile", ours))
		r.cluster.Before("delete updaterequests kyverno/marked-meanwhile", func() error { mark("marked-meanwhile"); return nil })
		want := r.cluster.Keys(requests)
		r.cluster.Apply(kubetest.Plain("UpdateRequest", "kyverno/unmarked", ours))
		for _, key := range append(r.cluster.Keys(requests), "kyverno/gone") {
			name := key[len("kyverno/"):]
			if err := r.PurgeUnmarked(r.Context(), name); err != nil && name != "marked-meanwhile" {
				r.Errorf("%s: %v", name, err)
			}
		}
		if got := r.cluster.Keys(requests); !slices.Equal(got, want) {
			r.Errorf("%q are left, want %q", got, want)
		}
	})
}

func TestOnlyAGeneratingRequestGoesByName(t *testing.T) {
	for deletes, want := range map[bool]string{false: "rule u, uid <nil>", true: "rule , uid u"} {
		manifest := urwriter.Request{Policy: "p", Delete: deletes, ByName: true}.Manifest("kyverno", "ur", urwriter.Trigger{Name: "a", UID: "u"})
		entries, _, _ := unstructured.NestedSlice(manifest.Object, "spec", "ruleContext")
		entry := entries[0].(map[string]any)
		if got := fmt.Sprint("rule ", entry["rule"], ", uid ", entry["trigger"].(map[string]any)["uid"]); got != want {
			t.Errorf("delete %t: got %s, want %s", deletes, got, want)
		}
	}
}
