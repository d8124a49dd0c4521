package patch

import (
	"cmp"
	"fmt"
	"path"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	internalv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/internal_upstream/v3"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/envoy"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// istiodsClusterName takes http or tcp, for each of which istiod gives a waypoint a cluster.
func istiodsClusterName(u ir.Upstream, protocol string) string {
	switch {
	case u == ir.CalledWorkload:
		return envoy.ClusterName(u)
	case u.Outbound:
		return fmt.Sprintf("outbound|%d|%s|%s", u.Port, u.Subset, u.Hostname)
	}
	return fmt.Sprintf("inbound-vip|%d|%s|%s", u.Port, path.Join(protocol, u.Subset), u.Hostname)
}

func clusterMatcher(u ir.Upstream) func(*ir.PatchMatch) bool {
	names := []string{envoy.ClusterName(u), istiodsClusterName(u, "http"), istiodsClusterName(u, "tcp")}
	subsets := []string{u.Subset}
	if !u.Outbound {
		subsets = append(subsets, path.Join("http", u.Subset), path.Join("tcp", u.Subset))
	}
	return func(m *ir.PatchMatch) bool {
		switch {
		case m.OnlyInbound && u.Outbound || m.OnlyOutbound && !u.Outbound:
			return false
		case m.Name != "":
			return isOrIn(m.Name, names)
		}
		return isOr(m.Service, u.Hostname) && isOr(m.Port, uint32(u.Port)) && isOrIn(m.Subset, subsets)
	}
}

// Renamed returns a cluster under the name by which a patch calls it.
func Renamed(base *resource.Resource, name string) *resource.Resource {
	if base.Name == name {
		return base
	}
	c := &clusterv3.Cluster{}
	must(base.Decode(c))
	if c.Name = name; c.GetLoadAssignment() != nil {
		c.LoadAssignment.ClusterName = name
	}
	return resource.New(resource.Other, name, c)
}

// emptyCluster has no endpoints. It takes the place of one that is removed or closed.
func emptyCluster(name string) *resource.Resource {
	return resource.New(resource.Other, name, &clusterv3.Cluster{Name: name})
}

// Cluster patches that of an upstream.
func (s Set) Cluster(u ir.Upstream, base *resource.Resource) (*resource.Resource, []Hit) {
	if len(s) == 0 {
		return base, nil
	}
	return Apply(base, func(r *Run) *resource.Resource {
		c := &clusterv3.Cluster{}
		must(base.Decode(c))
		closed, others := false, &clusterv3.Cluster{}
		for step := range r.steps(s, ir.PatchCluster, clusterMatcher(u)) {
			switch {
			case step.Operation.Adds():
			case step.failed:
				closed = step.closes() || closed
			case step.Operation == ir.Remove:
				step.hitIf(true)
				return emptyCluster(base.Name)
			default:
				step.hitIf(mergeCluster(c, decode[clusterv3.Cluster](step.Value), step.Operation))
				merge(others, decode[clusterv3.Cluster](step.Value), step.Operation)
			}
		}
		switch {
		case closed && r.Whole():
			return emptyCluster(base.Name)
		case closed: // It keeps the other patches, for the reason that [Run.close] gives, but can have no endpoint.
			c = others
			c.ClusterDiscoveryType, c.EdsClusterConfig, c.LoadAssignment = nil, nil, nil
			c.LbPolicy, c.LbConfig, c.LoadBalancingPolicy = clusterv3.Cluster_ROUND_ROBIN, nil, nil
		}
		c.Name = base.Name
		return resource.New(resource.Other, base.Name, c)
	})
}

// mergeCluster never takes away the socket that leads into tunnels. It can merge into the one inside that.
func mergeCluster(into, from *clusterv3.Cluster, how ir.PatchOperation) bool {
	own, added := into.GetTransportSocket(), from.GetTransportSocket()
	tunnel := &internalv3.InternalUpstreamTransport{}
	switch {
	case added == nil:
		merge(into, from, how)
	case sameSocket(own, added):
		return mergeSettings(own.GetTypedConfig(), added.GetTypedConfig())
	case own.GetTypedConfig().UnmarshalTo(tunnel) != nil:
		into.TransportSocket = added
	case sameSocket(tunnel.GetTransportSocket(), added) &&
		mergeSettings(tunnel.GetTransportSocket().GetTypedConfig(), added.GetTypedConfig()):
		own.GetTypedConfig().Value = resource.Marshal(nil, tunnel)
	default:
		return false
	}
	return true
}

// AddedClusters returns those that patches add, by name. Of several with one name, the first counts.
func (s Set) AddedClusters() (added map[string]*resource.Resource) {
	for first := range new(Run).steps(s, ir.PatchCluster, func(*ir.PatchMatch) bool { return true }) {
		if !first.Operation.Adds() || first.failed {
			continue
		}
		r, _ := Apply(emptyCluster(first.Name), func(r *Run) *resource.Resource {
			if r.Include(Hit{first.by, first.Index}); !r.Whole() {
				return emptyCluster(first.Name)
			}
			return resource.Frame(resource.Other, first.Name, resource.ClusterType, []byte(first.Value))
		})
		if added == nil {
			added = map[string]*resource.Resource{}
		}
		added[first.Name] = cmp.Or(added[first.Name], r)
	}
	return added
}
