package controller

import (
	"context"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/control/deployer"
	"github.com/mizzen-mesh/mizzen/pilot/internal/control/leader"
)

func drainUpdates[O any](
	w writer, kind string, updates deployer.Updates[O], write func(context.Context, model.Key, *O) error,
) leader.Job {
	return leader.All([]leader.Job{
		leader.Drain(w.Writers, "the status of "+kind, updates.Conditions, write),
		leader.DrainCounts(w.Writers, "the counts in the status of "+kind, updates.Counts, write),
	})
}

func (w writer) patchClassStatus(ctx context.Context, _ model.Key, class *gatewayv1.GatewayClass) error {
	status := class.Status
	status.Conditions = withTransitionTimes(status.Conditions)
	return replaceStatus(ctx, w, gatewayClassResource, class, status)
}

func (w writer) patchGatewayStatus(ctx context.Context, _ model.Key, object *gatewayv1.Gateway) error {
	status := object.Status
	status.Conditions, status.Listeners = withTransitionTimes(status.Conditions), slices.Clone(status.Listeners)
	for i := range status.Listeners {
		status.Listeners[i].Conditions = withTransitionTimes(status.Listeners[i].Conditions)
	}
	return replaceStatus(ctx, w, gatewayResource, object, status)
}

func (w writer) patchSetStatus(ctx context.Context, _ model.Key, set *gatewayv1.ListenerSet) error {
	// Unlike the API's own type, this writes an empty list, which takes the old listeners away.
	var status struct {
		Conditions []metav1.Condition              `json:"conditions"`
		Listeners  []gatewayv1.ListenerEntryStatus `json:"listeners"`
	}
	status.Conditions, status.Listeners = withTransitionTimes(set.Status.Conditions), slices.Clone(set.Status.Listeners)
	for i := range status.Listeners {
		status.Listeners[i].Conditions = withTransitionTimes(status.Listeners[i].Conditions)
	}
	return replaceStatus(ctx, w, listenerSetResource, set, status)
}

// withTransitionTimes returns a copy in which each condition has a time.
func withTransitionTimes(conditions []metav1.Condition) []metav1.Condition {
	conditions = slices.Clone(conditions)
	for i := range conditions {
		if c := &conditions[i]; c.LastTransitionTime.IsZero() {
			c.LastTransitionTime = metav1.Now()
		}
	}
	return conditions
}

// replaceStatus replaces whole lists, and so also what istiod wrote in them, unless the object has changed since.
func replaceStatus[S any](
	ctx context.Context, w writer, resource schema.GroupVersionResource, object metav1.Object, status S,
) error {
	patch, err := json.Marshal(struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   S                 `json:"status"`
	}{metav1.ObjectMeta{ResourceVersion: object.GetResourceVersion()}, status})
	if err != nil {
		return err
	}
	_, err = w.Dynamic.Resource(resource).Namespace(object.GetNamespace()).
		Patch(ctx, object.GetName(), types.MergePatchType, patch,
			metav1.PatchOptions{FieldManager: leader.FieldManager}, "status")
	return leader.IgnoreOutdated(err)
}
