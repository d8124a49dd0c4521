package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

// Status 404 does not prove that something is absent: a proxy in front of the API server gives it too, for
// everything. Absence is believed only from an answer that the API server alone would give.

var errNoList = errors.New("the answer is not a list from the Kubernetes API server")

// List is client.List, and fails on an answer such as {} that only decodes as an empty list.
func List[L runtime.Object](ctx context.Context, client Client[L], options metav1.ListOptions) (L, error) {
	list, err := client.List(ctx, options)
	if err != nil {
		return list, err
	}
	// A Status has no items, and its decoder does not always notice.
	if header, err := meta.ListAccessor(list); err != nil || header.GetResourceVersion() == "" {
		return list, errNoList
	}
	return list, nil
}

// Named selects the object of one name. An empty list then proves that it is absent, which a 404 would not.
func Named(name string) metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()}
}

// IsGone reports whether err is the API server's own NotFound for the object of that name. It is for a caller that
// may get the object and not list it.
func IsGone(err error, name string) bool {
	answer, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) &&
		answer.Status().Details != nil && answer.Status().Details.Name == name
}

// Definition is the CustomResourceDefinition of one resource.
type Definition struct {
	// Client is any REST client of the cluster.
	Client   rest.Interface
	Resource schema.GroupVersionResource
	// Policy makes it an error if the CRD serves only other versions. Policies might exist that we cannot read.
	Policy bool

	otherVersions []string // Those that are read if the version of Resource is not served.
}

func (d Definition) reads(version string) bool {
	return version == d.Resource.Version || slices.Contains(d.otherVersions, version)
}

// ConfirmAbsent is called after a NotFound for the resource. It returns nil if there are indeed no objects to read, and
// otherwise says why there may be some. With hadObjects, the only proof is a list of CRDs that lacks this one.
func (d Definition) ConfirmAbsent(ctx context.Context, hadObjects bool) error {
	if d.Resource.Group == "" {
		return errNotAPIServer // The core group has no custom resources.
	}
	var definitions struct {
		Kind  string
		Items []struct {
			Spec struct {
				Versions []struct {
					Name   string
					Served bool
				}
			}
			Status struct{ Conditions []metav1.Condition }
		}
	}
	request := d.Client.Get().AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions").
		Param("fieldSelector", Named(d.Resource.GroupResource().String()).FieldSelector)
	switch err := getJSON(ctx, request, &definitions); {
	case apierrors.IsForbidden(err) && !hadObjects:
		return d.confirmUndiscovered(ctx)
	case err != nil:
		return unconfirmed(err)
	case definitions.Kind != "CustomResourceDefinitionList":
		return unconfirmed(errNoList)
	case len(definitions.Items) == 0:
		return nil
	}
	definition := definitions.Items[0]
	if !hadObjects && !meta.IsStatusConditionTrue(definition.Status.Conditions, "Established") {
		return nil // It is being installed.
	}
	for _, version := range definition.Spec.Versions {
		if d.reads(version.Name) && version.Served {
			return errStillDefined
		}
	}
	return d.otherVersion(hadObjects)
}

var errStillDefined = errors.New(
	"the answer is 404 although the CustomResourceDefinition exists: check any proxy in front of the API server")

func (d Definition) otherVersion(hadObjects bool) error {
	if hadObjects || d.Policy {
		return fmt.Errorf("its CustomResourceDefinition does not serve version %s: install a newer one",
			d.Resource.Version)
	}
	return nil
}

// confirmUndiscovered asks discovery, which needs no permission. It is only a fallback, as it lags behind the CRDs.
func (d Definition) confirmUndiscovered(ctx context.Context) error {
	var groups metav1.APIGroupList
	if err := getJSON(ctx, d.Client.Get().AbsPath("/apis"), &groups); err != nil {
		return unconfirmed(err)
	} else if len(groups.Groups) == 0 {
		return unconfirmed(errNoList)
	}
	at := slices.IndexFunc(groups.Groups, func(g metav1.APIGroup) bool { return g.Name == d.Resource.Group })
	if at < 0 {
		return nil
	}
	isResource := func(r metav1.APIResource) bool { return r.Name == d.Resource.Resource }
	var verdict error
	for _, version := range groups.Groups[at].Versions {
		var resources metav1.APIResourceList
		switch err := getJSON(ctx, d.Client.Get().AbsPath("/apis", version.GroupVersion), &resources); {
		case err != nil:
			return unconfirmed(err)
		case resources.GroupVersion != version.GroupVersion:
			return unconfirmed(errNoList)
		case !slices.ContainsFunc(resources.APIResources, isResource):
		case d.reads(version.Version):
			return errStillDefined
		default:
			verdict = d.otherVersion(false)
		}
	}
	return verdict
}

// unconfirmed does not wrap its cause, which is about another resource.
func unconfirmed(cause error) error {
	return errors.New("the answer is 404, and the API server does not confirm " +
		"that its CustomResourceDefinition is gone: " + cause.Error())
}

func getJSON[T any](ctx context.Context, request *rest.Request, into *T) error {
	result := request.SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
	if err := result.Error(); err != nil {
		return err
	}
	text, _ := result.Raw() // It has the same error.
	return json.Unmarshal(text, into)
}
