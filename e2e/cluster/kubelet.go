package cluster

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// standInNode is the node of the pods that the stand-in kubelet runs. It serves
// neither port-forwards nor logs: a pod's listenAnnotation may name the three
// addresses to listen on, and its status message is the path of its log.
const (
	standInNode      = "e2e-stand-in"
	listenAnnotation = "e2e.gpol-reaper.io/listen"
)

// kubelet runs the pods of Kyverno and of the chart as local processes, so that
// Deployments, Jobs and Helm's hooks work without a container runtime.
type kubelet struct {
	*Cluster
	pods    listers.PodLister
	secrets listers.SecretLister
}

func (c *Cluster) startKubelet() error {
	factory := informers.NewSharedInformerFactory(c.Kube, 0)
	core := factory.Core().V1()
	k := kubelet{Cluster: c, pods: core.Pods().Lister(), secrets: core.Secrets().Lister()}
	_, err := core.Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(object any) {
		pod := object.(*corev1.Pod)
		if pod.Namespace != Namespace && pod.Namespace != KyvernoNamespace {
			return
		}
		c.tasks.Go(func() {
			if err := k.runPod(c.life, pod); client.IgnoreNotFound(err) != nil && c.life.Err() == nil {
				c.progress("Pod %s/%s: %v", pod.Namespace, pod.Name, err)
			}
		})
	}})
	factory.Start(c.life.Done())
	c.tasks.Go(factory.Shutdown)
	return err
}

// runPod sees a pod through from its creation to its deletion.
func (k kubelet) runPod(ctx context.Context, pod *corev1.Pod) error {
	pods := k.Kube.CoreV1().Pods(pod.Namespace)
	binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Name: standInNode}}
	if err := pods.Bind(ctx, binding, metav1.CreateOptions{}); err != nil {
		return err
	}
	container, err := k.containerFor(ctx, pod)
	if err != nil {
		return err
	}
	var grace time.Duration
	var reported containerState
	err = wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		live, err := k.pods.Pods(pod.Namespace).Get(pod.Name)
		if err != nil || live.UID != pod.UID {
			return true, nil
		}
		if live.DeletionGracePeriodSeconds != nil {
			grace = time.Duration(*live.DeletionGracePeriodSeconds) * time.Second
			return true, nil
		}
		if state := container.sync(ctx); state != reported && k.report(ctx, pod, container, state) == nil {
			reported = state
		}
		return false, nil
	})
	if err != nil {
		return err
	}
	if err := k.report(ctx, pod, container, container.end(grace)); err != nil {
		return err
	}
	return pods.Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0))
}

func (k kubelet) report(ctx context.Context, pod *corev1.Pod, c *container, state containerState) error {
	ready := corev1.ConditionFalse
	if state.ready {
		ready = corev1.ConditionTrue
	}
	patch := fmt.Appendf(nil, `{"status":{"phase":%q,"message":%q,"conditions":[{"type":"Ready","status":%q,"lastTransitionTime":%q}]}}`,
		state.phase, c.logPath, ready, time.Now().UTC().Format(time.RFC3339))
	_, err := k.Kube.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}
