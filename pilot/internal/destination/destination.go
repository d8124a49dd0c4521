// Package destination finds the DestinationRule for a caller and a host, and the policy in it for a port.
package destination

import (
	"slices"
	"strings"

	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/entries"
	"github.com/mizzen-mesh/mizzen/pilot/internal/settings"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Rules finds DestinationRules.
type Rules struct {
	mesh *settings.Settings
	// index files each under its namespace and its host. A wildcard is filed without the rest of its first label, so
	// that a look-up tries one key for each label of a host.
	index *krt.Index[model.Key, model.Key, *model.DestinationRule]
}

// New adds an index of the rules that count to the inputs' graph.
func New(in *model.Inputs, mesh *settings.Settings, counts func(*model.DestinationRule) bool) *Rules {
	return &Rules{mesh, krt.NewIndex(in.DestinationRules.Collection, func(key model.Key, rule *model.DestinationRule) []model.Key {
		if !counts(rule) {
			return nil
		}
		host := rule.Spec.GetHost()
		switch dot := strings.IndexByte(host, '.'); {
		case entries.IsWildcard(host) && dot >= 0:
			host = "*" + host[dot:]
		case entries.IsWildcard(host):
			host = "*"
		case dot < 0: // A Service of that namespace.
			host = mesh.Hostname(model.Key{Namespace: key.Namespace, Name: host})
		}
		return []model.Key{{Namespace: key.Namespace, Name: host}}
	})}
}

// For returns the DestinationRule for a caller's calls to a host, or zero. It looks in the caller's namespace,
// the service's and the root one, in that order; in each, the narrowest host wins.
func (r *Rules) For(ctx *krt.Context, hostname, serviceNamespace string, caller krt.Scoped) model.Key {
	patterns := []string{hostname}
	for i, c := range hostname {
		if c == '.' {
			patterns = append(patterns, "*"+hostname[i:])
		}
	}
	patterns = append(patterns, "*")
	root := r.mesh.Fetch(ctx).Root
	for _, namespace := range [...]string{caller.Scope, serviceNamespace, root} {
		if namespace != root && !r.mesh.Discovers(ctx, namespace) {
			continue
		}
		for _, pattern := range patterns {
			if key, found := r.best(ctx, model.Key{Namespace: namespace, Name: pattern}, hostname, caller); found {
				return key
			}
		}
	}
	return model.Key{}
}

// best prefers the narrowest wildcard, then a rule that selects the caller to one with no selector, and then the
// oldest.
func (r *Rules) best(ctx *krt.Context, at model.Key, hostname string, caller krt.Scoped) (_ model.Key, found bool) {
	var best model.Age
	var bestRank int
	for key, rule := range r.index.Fetch(ctx, at) {
		var rank int
		if suffix, wild := strings.CutPrefix(rule.Spec.GetHost(), "*"); wild {
			if !strings.HasSuffix(hostname, suffix) {
				continue
			}
			rank = 2 * len(suffix)
		}
		selector := krt.NewLabels(rule.Spec.GetWorkloadSelector().GetMatchLabels())
		selects, own := !selector.Empty(), key.Namespace == caller.Scope
		exports := rule.Spec.GetExportTo()
		exported := len(exports) == 0 || slices.ContainsFunc(exports, func(to string) bool { return to == "*" || to == caller.Scope || to == "." && own })
		if !exported || selects && (!own || !selector.Selects(caller.Labels)) {
			continue
		}
		if selects {
			rank++
		}
		age := model.Age{Created: rule.Created, Key: key}
		if !found || rank > bestRank || rank == bestRank && age.Compare(best) < 0 {
			best, bestRank, found = age, rank, true
		}
	}
	return best.Key, found
}

// PolicyOf follows the API in that a port's settings replace the host's whole, where it can have any.
func PolicyOf(rule *networkingapi.DestinationRule, port uint16) *networkingapi.TrafficPolicy {
	host := rule.GetTrafficPolicy()
	for _, own := range host.GetPortLevelSettings() {
		if own.GetPort().GetNumber() == uint32(port) {
			return &networkingapi.TrafficPolicy{
				LoadBalancer: own.GetLoadBalancer(), ConnectionPool: own.GetConnectionPool(), OutlierDetection: own.GetOutlierDetection(), Tls: own.GetTls(),
				Tunnel: host.GetTunnel(), ProxyProtocol: host.GetProxyProtocol(), RetryBudget: host.GetRetryBudget(),
			}
		}
	}
	return host
}
