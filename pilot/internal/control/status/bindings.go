package status

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/printable"
	"github.com/mizzen-mesh/mizzen/pilot/internal/control/leader"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// addServiceStatus adds the writer of the conditions of Services.
func (w writer) addServiceStatus() {
	m := w.Mesh
	todo := krt.Map("Service statuses to write", m.Services.Collection, (*status).equal,
		func(ctx *krt.Context, key model.Key, service *model.Service) (*status, bool) {
			diagnostics, _ := m.Diagnostics.Services.Fetch(ctx, key)
			conditions := mergeConditions(service.Conditions, conditionsOf(diagnostics), 0, model.WaypointBound)
			return &status{service.UID, conditions}, !slices.Equal(conditions, service.Conditions) &&
				m.Settings.Discovers(ctx, key.Namespace)
		})
	w.Add(leader.Drain(w.Writers, "the status of Service", todo, w.patchService))
}

// patchService merges by the condition's type. Unlike an apply, that can also remove one that istiod wrote.
func (w writer) patchService(ctx context.Context, key model.Key, s *status) error {
	type change struct {
		model.Condition
		Directive string `json:"$patch,omitempty"`
	}
	var patch struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   struct {
			Conditions []change `json:"conditions"`
		} `json:"status"`
	}
	patch.Metadata.UID = types.UID(s.uid)
	wanted := stamped(s.conditions)
	for _, name := range []string{model.WaypointBound, model.ConfigWarning} {
		next := change{model.Condition{Type: name}, "delete"}
		if at := slices.IndexFunc(wanted, func(c model.Condition) bool { return c.Type == name }); at >= 0 {
			next = change{Condition: wanted[at]}
		}
		patch.Status.Conditions = append(patch.Status.Conditions, next)
	}
	text, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	_, err = w.Client.CoreV1().Services(key.Namespace).Patch(ctx, key.Name, types.StrategicMergePatchType, text,
		metav1.PatchOptions{FieldManager: leader.FieldManager}, "status")
	return leader.IgnoreOutdated(err)
}

// addBypassEvents adds the writers that raise an Event on each object whose traffic misses the waypoint that it asks
// for. They do so when that starts or its cause changes, and again under each new leader.
func (w writer) addBypassEvents() {
	m, networking := w.Mesh, kinds.ServiceEntry.Resource.GroupVersion().String()
	raise(w, "v1", "Namespace", m.Diagnostics.Namespaces, m.Namespaces, func(namespace model.Namespace) string {
		return namespace.UID
	})
	raise(w, "v1", "Pod", m.Diagnostics.Pods, m.Pods, func(pod *model.Pod) string { return pod.UID })
	raise(w, "v1", "Service", m.Diagnostics.Services, m.Services, func(service *model.Service) string {
		return service.UID
	})
	raise(w, networking, "ServiceEntry", m.Diagnostics.ServiceEntries, m.ServiceEntries,
		func(entry *model.ServiceEntry) string { return entry.UID })
	raise(w, networking, "WorkloadEntry", m.Diagnostics.WorkloadEntries, m.WorkloadEntries,
		func(entry *model.WorkloadEntry) string { return entry.UID })
}

// event is a warning about one object.
type event struct {
	about           corev1.ObjectReference
	reason, message string
}

func raise[V any](
	w writer, version, kind string, diagnostics *derive.ByObject, objects *krt.Input[model.Key, V], uid func(V) string,
) {
	todo := krt.Map(kind+" Events to raise", diagnostics, krt.Same,
		func(ctx *krt.Context, key model.Key, found []diag.Diagnostic) (event, bool) {
			at := slices.IndexFunc(found, func(d diag.Diagnostic) bool { return d.Code == diag.Unbound })
			if at < 0 {
				return event{}, false
			}
			object, _ := objects.Fetch(ctx, key)
			// A Namespace's Event goes inside it, where those who can fix it look.
			about := corev1.ObjectReference{
				APIVersion: version, Kind: kind, Namespace: cmp.Or(key.Namespace, key.Name), Name: key.Name,
				UID: types.UID(uid(object)),
			}
			return event{about, found[at].Status.Reason, printable.Line(found[at].Message)}, true
		})
	w.Add(leader.Drain(w.Writers, "an Event for "+kind, todo, w.createEvent))
}

// createEvent names an Event after its content, so that a repeat only renews the one that is there.
func (w writer) createEvent(ctx context.Context, _ model.Key, e event) error {
	const maxPrefix = 200
	prefix := strings.TrimRight(e.about.Name[:min(len(e.about.Name), maxPrefix)], ".-")
	name := fmt.Sprintf("%s.%016x", prefix, xxhash.Sum64String(e.about.Kind+e.about.Name+string(e.about.UID)+e.message))
	events, now := w.Client.CoreV1().Events(e.about.Namespace), metav1.Now()
	_, err := events.Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: name}, InvolvedObject: e.about,
		Source: corev1.EventSource{Component: leader.FieldManager},
		Type:   corev1.EventTypeWarning, Reason: e.reason, Message: e.message, FirstTimestamp: now, LastTimestamp: now,
		Count: 1,
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		patch := fmt.Appendf(nil, `{"lastTimestamp":%q}`, now.UTC().Format(time.RFC3339))
		_, err = events.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	// The namespace is being deleted, or we run under Istio's chart, which grants no Events. The log has the warning
	// too.
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}
