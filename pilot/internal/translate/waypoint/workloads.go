package waypoint

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/identity"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/endpoints"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/entries"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/upstream"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// member is a workload that is bound to a waypoint, and takes HBONE.
type member struct {
	gateway model.Key
	account identity.Account
	uid     string
	leaving bool
	pod     bool
	ips     []netip.Addr
	// name and labels are for metrics.
	name   string
	labels krt.Labels
}

func (m *member) equal(other *member) bool {
	return m.gateway == other.gateway && m.account == other.account && m.uid == other.uid &&
		m.leaving == other.leaving && m.pod == other.pod && m.name == other.name && m.labels == other.labels &&
		slices.Equal(m.ips, other.ips)
}

func (t *Translator) indexMembers() {
	pods := krt.Map("pods behind waypoints", t.from.Inputs.Pods.Collection, (*member).equal,
		func(ctx *krt.Context, key model.Key, pod *model.Pod) (*member, bool) {
			binding, _ := t.from.Waypoints.ForWorkload(ctx, key.Namespace, pod.Labels)
			if !binding.Bound() || !pod.Live() || !pod.Tunnel() || !t.from.Settings.Discovers(ctx, key.Namespace) {
				return nil, false
			}
			return &member{
				binding.Gateway, endpoints.Account(key.Namespace, pod.ServiceAccount), cmp.Or(pod.UID, key.String()),
				pod.Terminating, true, pod.IPs, pod.WorkloadName(key.Name), pod.Labels,
			}, true
		})
	workloads := krt.Map("entries behind waypoints", t.from.Entries.Workloads, (*member).equal,
		func(ctx *krt.Context, key model.Key, w *entries.Workload) (*member, bool) {
			binding, _ := t.from.Waypoints.ForWorkload(ctx, key.Namespace, w.Labels)
			ip, isIP := entries.ParseIP(w.Spec.GetAddress())
			m := &member{
				binding.Gateway, endpoints.Account(key.Namespace, w.Spec.GetServiceAccount()), key.String(), false,
				false, []netip.Addr{ip}, model.EntryWorkloadName(key.Name, w.Labels, w.Annotations), w.Labels,
			}
			if !binding.Bound() || !isIP || !w.Tunnel() {
				return nil, false
			}
			_, taken := t.from.Waypoints.ForeignServiceAt(ctx, ip, key.Namespace)
			return m, !taken
		})
	byGateway := func(_ model.Key, m *member) []model.Key { return []model.Key{m.gateway} }
	t.members = [...]*krt.Index[model.Key, model.Key, *member]{
		krt.NewIndex(pods, byGateway), krt.NewIndex(workloads, byGateway),
	}
}

// before settles which of two workloads in one namespace has an address.
func (m *member) before(rival *member) bool {
	if m.leaving != rival.leaving {
		return rival.leaving
	}
	return m.pod && !rival.pod || m.pod == rival.pod && m.uid < rival.uid
}

// Workloads is all that a waypoint relays to by address. Anything more would lend its identity to callers.
//
// If several namespaces claim an address, the server may prove the identity of any of their workloads there. All are
// under the same policies, and so no namespace can shut another's workload out.
func (t *Translator) Workloads(ctx *krt.Context, w ir.Proxy) (bound []ir.Workload) {
	owners := map[netip.Addr][]*member{}
	for _, index := range t.members {
		for _, m := range index.Fetch(ctx, w.Gateway()) {
			if upstream.HasComma(m.account.ServiceAccount) {
				continue
			}
			for _, ip := range m.ips {
				at, has := slices.BinarySearchFunc(owners[ip], m.account.Namespace,
					func(m *member, namespace string) int { return strings.Compare(m.account.Namespace, namespace) })
				if !has {
					owners[ip] = slices.Insert(owners[ip], at, m)
				} else if m.before(owners[ip][at]) {
					owners[ip][at] = m
				}
			}
		}
	}
	domains := t.from.Settings.Fetch(ctx).TrustDomains()
	for _, ip := range slices.SortedFunc(maps.Keys(owners), netip.Addr.Compare) {
		var names, uids []string
		for _, m := range owners[ip] {
			names, uids = append(names, m.account.URIs(domains)...), append(uids, m.uid)
		}
		workload := ir.Workload{IP: ip, Tunnel: ir.Tunnel{Identities: names, UID: strings.Join(uids, ",")}}
		if w.Meter() == ir.StatsLogger {
			workload.Peer = &ir.Peer{} // Of several, it is not known which will answer.
			if m := owners[ip][0]; len(owners[ip]) == 1 {
				*workload.Peer = t.from.Upstreams.Peer(ctx, m.name, m.labels, m.account)
			}
		}
		bound = append(bound, workload)
	}
	return bound
}
