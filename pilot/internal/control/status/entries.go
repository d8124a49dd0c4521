package status

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/control/leader"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/entries"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// entryStatus is what to write on one version of a ServiceEntry.
type entryStatus struct {
	version    string
	conditions []model.Condition
	vips       []model.HostAddress
	// uid and stored follow from version.
	uid    string
	stored []model.HostAddress
}

func (s *entryStatus) equal(other *entryStatus) bool {
	return s.version == other.version && slices.Equal(s.conditions, other.conditions) &&
		slices.Equal(s.vips, other.vips)
}

// addEntryStatus adds the writer of the status of ServiceEntries, automatic addresses included.
func (w writer) addEntryStatus() {
	m := w.Mesh
	services := krt.Map("ServiceEntry statuses to write", m.ServiceEntries.Collection, (*entryStatus).equal,
		func(ctx *krt.Context, key model.Key, object *model.ServiceEntry) (*entryStatus, bool) {
			diagnostics, ours := m.Diagnostics.ServiceEntries.Fetch(ctx, key)
			s := &entryStatus{
				version: object.Version, vips: m.Entries.VIPs(ctx, key, object), uid: object.UID, stored: object.VIPs,
			}
			s.conditions = mergeConditions(object.Conditions, conditionsOf(diagnostics), object.Generation,
				model.WaypointBound, attach.Missing, entries.VisibilityApplied)
			return s, ours && (!slices.Equal(s.conditions, object.Conditions) || !slices.Equal(s.vips, object.VIPs))
		})
	w.Add(leader.Drain(w.Writers, "the status of ServiceEntry", services, w.patchEntry))
}

func conditionsOf(diagnostics []diag.Diagnostic) (conditions []model.Condition) {
	for _, f := range diag.Conditions(diagnostics) {
		c := model.Condition{Type: f.Type, Status: string(metav1.ConditionFalse), Reason: f.Reason, Message: f.Message}
		if f.Holds {
			c.Status = string(metav1.ConditionTrue)
		}
		conditions = append(conditions, c)
	}
	return conditions
}

// patchEntry holds only for the version that it was worked out from, so it never replaces addresses that another
// leader, or istiod, has just stored. A newer version brings a new write.
func (w writer) patchEntry(ctx context.Context, key model.Key, s *entryStatus) error {
	var patch struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   struct {
			Conditions []model.Condition   `json:"conditions"`
			Addresses  []model.HostAddress `json:"addresses"` // Null takes them away.
		} `json:"status"`
	}
	patch.Metadata.ResourceVersion, patch.Status.Conditions, patch.Status.Addresses = s.version,
		stamped(s.conditions), s.vips
	text, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	_, err = w.Dynamic.Resource(kinds.ServiceEntry.Resource).Namespace(key.Namespace).
		Patch(ctx, key.Name, types.MergePatchType, text,
			metav1.PatchOptions{FieldManager: leader.FieldManager}, "status")
	if message := s.renumbering(); err == nil && message != "" {
		slog.Warn(fmt.Sprintf("ServiceEntry %s: %s", key, message))
		about := corev1.ObjectReference{
			APIVersion: kinds.ServiceEntry.Resource.GroupVersion().String(), Kind: "ServiceEntry",
			Namespace: key.Namespace, Name: key.Name, UID: types.UID(s.uid),
		}
		return w.createEvent(ctx, key, event{about: about, reason: "AddressReplaced", message: message})
	}
	return leader.IgnoreOutdated(err)
}

// renumbering tells of the first host whose stored address gives way to another, if there is one.
func (s *entryStatus) renumbering() string {
	type slot struct {
		host string
		ipv6 bool
	}
	stored := map[slot]netip.Addr{}
	for _, old := range slices.Backward(s.stored) { // The first of each family is the one that counted.
		if ip, ok := entries.ParseIP(old.Value); ok {
			stored[slot{old.Host, ip.Is6()}] = ip
		}
	}
	for _, vip := range s.vips {
		ip, _ := entries.ParseIP(vip.Value)
		if old, had := stored[slot{vip.Host, ip.Is6()}]; had && old != ip {
			return fmt.Sprintf(
				"Host %s has moved from %s to %s, since a Service or another ServiceEntry has the first. "+
					"Callers reach that one until they look the host up again.", vip.Host, old, ip)
		}
	}
	return ""
}
