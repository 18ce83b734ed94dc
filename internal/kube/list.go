package kube

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	defaultPageSize = 500
	pageTimeout     = time.Minute
)

// Client is what typed, dynamic and metadata clients have in common.
type Client[L runtime.Object] interface {
	List(ctx context.Context, opts metav1.ListOptions) (L, error)
	Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error)
}

// pager is a Client that hands over a page's objects as they arrive.
type pager[T metav1.Object] interface {
	Page(ctx context.Context, opts metav1.ListOptions, visit func(T) error) (metav1.ListInterface, error)
}

// Each lists in pages, and returns the list's resourceVersion.
func Each[T metav1.Object, L runtime.Object](ctx context.Context, client Client[L], opts metav1.ListOptions, visit func(T) error) (string, error) {
	opts.Limit = cmp.Or(opts.Limit, defaultPageSize)
	for {
		list, err := page(ctx, client, opts, visit)
		if err != nil {
			return "", err
		}
		if opts.Continue = list.GetContinue(); opts.Continue == "" {
			return list.GetResourceVersion(), nil
		}
	}
}

func page[T metav1.Object, L runtime.Object](ctx context.Context, client Client[L], opts metav1.ListOptions, visit func(T) error) (metav1.ListInterface, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	if p, streams := client.(pager[T]); streams {
		return p.Page(ctx, opts, visit)
	}
	list, err := client.List(ctx, opts)
	if err == nil {
		err = meta.EachListItem(list, func(item runtime.Object) error { return visit(item.(T)) })
	}
	if err != nil {
		return nil, err
	}
	return meta.ListAccessor(list)
}
