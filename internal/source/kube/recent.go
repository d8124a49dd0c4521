package kube

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
)

// recentClient is the [Client] of a kind that has [kinds.Kind.Recent]. It reads the first of the kind's versions that
// the cluster serves, and handles a missing permission. One watch uses it.
type recentClient struct {
	source *Source
	kind   *kinds.Kind
	// in returns the client for one of the kind's versions.
	in func(version string) Client[runtime.Object]

	served  atomic.Pointer[string] // The version of the last list. Nil until one succeeds.
	skipped atomic.Bool            // The kind counts as empty, for lack of permission.
	absent  time.Time              // When the CRD was last confirmed to be missing.
}

// customClient returns [recentClient.in] for a custom resource.
func (s *Source) customClient(kind *kinds.Kind) func(version string) Client[runtime.Object] {
	return func(version string) Client[runtime.Object] {
		return untypedClient{s.dynamic.Resource(kind.Resource.GroupResource().WithVersion(version))}
	}
}

type untypedClient struct{ dynamic.ResourceInterface }

func (c untypedClient) List(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	return c.ResourceInterface.List(ctx, options)
}

func (c *recentClient) List(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	list, err := c.listAnyVersion(ctx, options)
	if !apierrors.IsForbidden(err) || c.served.Load() != nil {
		return list, err
	}
	// The API server checks the permission first, so it also refuses a kind that it does not have.
	if c.kind.Optional && time.Since(c.absent) > maxBehind && !c.skipped.Load() &&
		c.source.definition(c.kind).ConfirmAbsent(ctx, false) == nil {
		c.absent = time.Now()
	}
	if time.Since(c.absent) <= maxBehind {
		return nil, apierrors.NewNotFound(c.kind.Resource.GroupResource(), "")
	}
	if c.skipped.Load() || c.kind.Essential && !c.source.Once || !c.source.authorizes(ctx) {
		return nil, err
	}
	if list, err = c.listAnyVersion(ctx, options); apierrors.IsForbidden(err) {
		c.skipped.Store(true)
		c.kind.Input.Replace(c.source.inputs, nil)
		if c.source.Once {
			<-ctx.Done()
		}
	}
	return list, err
}

func (c *recentClient) listAnyVersion(
	ctx context.Context, options metav1.ListOptions,
) (list runtime.Object, err error) {
	for _, version := range c.kind.Versions {
		list, err = c.in(version).List(ctx, options)
		if err == nil {
			c.served.Store(&version)
			c.skipped.Store(false)
		}
		if !apierrors.IsNotFound(err) {
			break
		}
	}
	return list, err
}

func (c *recentClient) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	return c.in(c.source.Served(c.kind).Version).Watch(ctx, options)
}

// authorizes reports whether the API server allows a request that every reader of the mesh may make. One that has just
// started refuses all requests until it has read the Roles, so a 403 counts only if it comes after this.
func (s *Source) authorizes(ctx context.Context) bool {
	_, err := List(ctx, s.metadata.Resource(kinds.Namespace.Resource), Named(s.install.Namespace))
	return err == nil
}

// Served returns the resource of a kind, in the version that its objects were last read in.
func (s *Source) Served(kind *kinds.Kind) schema.GroupVersionResource {
	if c := s.recent[kind]; c != nil && c.served.Load() != nil {
		return kind.Resource.GroupResource().WithVersion(*c.served.Load())
	}
	return kind.Resource
}

// Skipped returns the resources that count as empty because there is no permission to list them.
func (s *Source) Skipped() (resources []string) {
	for kind, c := range s.recent {
		if c.skipped.Load() {
			resources = append(resources, resourceName(kind))
		}
	}
	slices.Sort(resources)
	return resources
}
