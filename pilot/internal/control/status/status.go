// Package status writes the derivation's diagnostics to the cluster, on the leader only: as the conditions of policies,
// entries and Services, as a route's status.parents (routes.go), as a BackendTLSPolicy's status.ancestors, and as
// Events. It keeps the conditions that other controllers own.
package status

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/printable"
	"github.com/mizzen-mesh/mizzen/pilot/internal/control/deployer"
	"github.com/mizzen-mesh/mizzen/pilot/internal/control/leader"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/ztunnel/policy"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/envoyfilter"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/waypoint"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

type writer struct {
	*leader.Writers
	// mayBeForbidden means that a write which RBAC refuses is dropped, and not tried again.
	mayBeForbidden bool
	// gateways is set for the kinds of the Gateway API.
	gateways *deployer.Gateways
}

// Register adds the writers of Events, and of the status of every kind but those of the Gateway API.
func Register(writers *leader.Writers) {
	w := writer{Writers: writers}
	m, found := w.Mesh, &w.Mesh.Diagnostics
	addConditions(w, kinds.AuthorizationPolicy, m.AuthorizationPolicies, found.AuthorizationPolicies, policy.Accepted,
		waypoint.Accepted)
	addConditions(w, kinds.WorkloadEntry, m.WorkloadEntries, found.WorkloadEntries, model.WaypointBound)
	// These have only warnings, which the log and analyze have too. Istio's chart does not let us write them.
	optional := writer{Writers: writers, mayBeForbidden: true}
	addConditions(optional, kinds.PeerAuthentication, m.PeerAuthentications, found.PeerAuthentications)
	addConditions(optional, kinds.RequestAuthentication, m.RequestAuthentications, found.RequestAuthentications)
	addConditions(optional, kinds.DestinationRule, m.DestinationRules, found.DestinationRules)
	addConditions(optional, kinds.VirtualService, m.VirtualServices, found.VirtualServices)
	addConditions(optional, kinds.IstioGateway, m.IstioGateways, found.IstioGateways)
	addConditions(optional, kinds.Telemetry, m.Telemetries, found.Telemetries)
	addConditions(optional, kinds.WasmPlugin, m.WasmPlugins, found.WasmPlugins)
	addConditions(optional, kinds.TrafficExtension, m.TrafficExtensions, found.TrafficExtensions)
	addConditions(optional, kinds.EnvoyFilter, m.EnvoyFilters, found.EnvoyFilters, envoyfilter.Refused)
	w.addEntryStatus()
	w.addServiceStatus()
	w.addIngressStatus()
	w.addBypassEvents()
}

// status is what to write on one object.
type status struct {
	uid        string
	conditions []model.Condition
}

func (s *status) equal(other *status) bool {
	return s.uid == other.uid && slices.Equal(s.conditions, other.conditions)
}

// addConditions adds the writer of an Istio kind's conditions. It removes [model.ConfigWarning], and those of the owned
// types, once no diagnostic has them.
func addConditions[S proto.Message](
	w writer, kind *kinds.Kind, objects *krt.Input[model.Key, *model.Custom[S]], diagnostics *derive.ByObject,
	owned ...string,
) {
	name := kind.ID(model.Key{}).Kind
	todo := krt.Map(name+" statuses to write", objects.Collection, (*status).equal,
		func(ctx *krt.Context, key model.Key, object *model.Custom[S]) (*status, bool) {
			found, _ := diagnostics.Fetch(ctx, key)
			if len(found) == 0 && !w.Mesh.Settings.Discovers(ctx, key.Namespace) {
				return nil, false
			}
			conditions := mergeConditions(object.Conditions, conditionsOf(found), object.Generation, owned...)
			return &status{object.UID, conditions}, !slices.Equal(conditions, object.Conditions)
		})
	w.Add(leader.Drain(w.Writers, "the status of "+name, todo, w.applyStatus(kind)))
}

// addGatewayWarnings adds the writer of [model.ConfigWarning] on Gateways. The API server merges a Gateway's conditions
// by type, so those of its controller stay as they are.
func (w writer) addGatewayWarnings() {
	m := w.Mesh
	todo := krt.Map("Gateway warnings to write", m.Gateways.Collection, (*status).equal,
		func(ctx *krt.Context, key model.Key, gateway *model.Gateway) (*status, bool) {
			found, _ := m.Diagnostics.Gateways.Fetch(ctx, key)
			conditions := mergeConditions(gateway.Conditions, conditionsOf(found), gateway.Generation)
			return &status{gateway.UID, conditions}, !slices.Equal(conditions, gateway.Conditions) &&
				m.Settings.Discovers(ctx, key.Namespace) && !m.Settings.IsForAnotherRevision(gateway.Labels)
		})
	w.Add(leader.Drain(w.Writers, "the warnings of Gateway", todo, w.applyStatus(kinds.Gateway)))
}

// mergeConditions replaces [model.ConfigWarning] and the conditions of the owned types with wanted. It keeps the
// others, since Istio's CRDs make the list one value. A condition whose status changes is left with no time, for the
// writer to fill in.
func mergeConditions(current, wanted []model.Condition, generation int64, owned ...string) (merged []model.Condition) {
	wanted = slices.Clone(wanted)
	for i := range wanted {
		wanted[i].ObservedGeneration = json.Number(strconv.FormatInt(generation, 10))
		wanted[i].Message = printable.Line(wanted[i].Message)
	}
	for _, old := range current {
		if i := slices.IndexFunc(wanted, func(c model.Condition) bool { return c.Type == old.Type }); i >= 0 {
			if wanted[i].Status == old.Status {
				wanted[i].LastTransitionTime = old.LastTransitionTime
			}
			merged = append(merged, wanted[i])
			wanted = slices.Delete(wanted, i, i+1)
		} else if !slices.Contains(owned, old.Type) && old.Type != model.ConfigWarning {
			merged = append(merged, old)
		}
	}
	return append(merged, wanted...)
}

// stamped returns a copy, never nil, in which each condition has a time.
func stamped(conditions []model.Condition) []model.Condition {
	conditions = append([]model.Condition{}, conditions...)
	for i := range conditions {
		if c := &conditions[i]; c.LastTransitionTime == "" {
			c.LastTransitionTime = time.Now().UTC().Format(time.RFC3339)
		}
	}
	return conditions
}

func (w writer) applyStatus(kind *kinds.Kind) func(context.Context, model.Key, *status) error {
	return func(ctx context.Context, key model.Key, s *status) error {
		resource := w.Served(kind)
		var object struct {
			metav1.TypeMeta
			// With the UID, the write cannot land on a later object of the same name.
			Metadata metav1.ObjectMeta `json:"metadata"`
			Status   struct {
				Conditions []model.Condition `json:"conditions"`
			} `json:"status"`
		}
		object.APIVersion, object.Kind = resource.GroupVersion().String(), kind.Name
		object.Metadata = metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, UID: types.UID(s.uid)}
		object.Status.Conditions = stamped(s.conditions)
		patch, err := json.Marshal(object)
		if err != nil {
			return err
		}
		_, err = w.Dynamic.Resource(resource).Namespace(key.Namespace).Patch(ctx, key.Name, types.ApplyPatchType, patch,
			metav1.PatchOptions{FieldManager: leader.FieldManager, Force: new(true)}, "status")
		if apierrors.IsNotFound(err) || w.mayBeForbidden && apierrors.IsForbidden(err) {
			return nil
		}
		return err
	}
}
