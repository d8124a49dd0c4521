package entries

import (
	"cmp"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/literal"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// An automatic address is a pure function of the objects, so replicas agree on it and need no leader to serve it.
//
// A host keeps the address stored in its entry's status, unless a Service or an entry of its own namespace has it in
// its spec, or an older entry stores it too. Another namespace cannot take it: callers have it cached, and would be
// led there. That holds only within the automatic ranges, so that a status cannot take anyone's real address.
//
// Any other host hashes to a lane, which is the last byte, and to a first try for the byte before; the hosts that
// wait in one lane take free addresses from there, oldest first. Once stored, an address no longer depends on the
// others. Lanes keep the work for a change small, and cut across the runs that istiod gives out in order.

var (
	ipv4Range = netip.MustParsePrefix("240.240.0.0/16")
	ipv6Range = netip.MustParsePrefix("2001:2::/48")
)

func isAutomatic(ip netip.Addr) bool { return ipv4Range.Contains(ip) || ipv6Range.Contains(ip) }

const (
	lanes      = 254 // No address ends in 0 or 255.
	laneLength = 256
)

// need is one address that a host needs.
type need struct {
	host string
	ipv6 bool
}

type vipKey = krt.Part[model.Key, need]

// claim is what an entry brings to a need.
type claim struct {
	created int64
	stored  netip.Addr // Zero if there is none.
}

type lane struct {
	last byte
	ipv6 bool
}

// start returns where the search for key's address begins. Folders rely on it to stay the same in every release.
func start(key vipKey) (lane, byte) {
	hash := xxhash.Sum64String(key.Of.Namespace + "/" + key.Name.host)
	return lane{byte(hash>>8%lanes + 1), key.Name.ipv6}, byte(hash)
}

func (l lane) address(at byte) netip.Addr {
	bytes := ipv4Range.Addr().AsSlice()
	if l.ipv6 {
		bytes = ipv6Range.Addr().AsSlice()
	}
	copy(bytes[len(bytes)-2:], []byte{at, l.last})
	ip, _ := netip.AddrFromSlice(bytes)
	return ip
}

// needs lists the addresses that an entry is to be given, in the order of its status.
func needs(object *model.ServiceEntry) (list []need) {
	spec := object.Spec
	if len(spec.GetAddresses()) > 0 || spec.GetResolution() == networkingapi.ServiceEntry_NONE ||
		strings.EqualFold(object.Labels.Get(config.LabelAutoAllocate), "false") {
		return nil
	}
	seen := map[string]bool{}
	for _, host := range spec.GetHosts() {
		repeated := seen[host]
		seen[host] = true
		if !repeated && (!IsWildcard(host) || spec.GetResolution() == networkingapi.ServiceEntry_DYNAMIC_DNS) {
			list = append(list, need{host, false}, need{host, true})
		}
	}
	return list
}

// IsWildcard reports whether host stands for many names.
func IsWildcard(host string) bool { return strings.HasPrefix(host, "*") }

func claimsOf(_ *krt.Context, _ model.Key, object *model.ServiceEntry) map[need]claim {
	claims := map[need]claim{}
	for _, n := range needs(object) {
		claims[n] = claim{created: object.Created}
	}
	for _, vip := range object.VIPs {
		ip, ok := ParseIP(vip.Value)
		n := need{vip.Host, ip.Is6()}
		if c, needed := claims[n]; ok && needed && !c.stored.IsValid() {
			claims[n] = claim{object.Created, ip}
		}
	}
	return claims
}

// compareClaims puts the older first.
func compareClaims(a vipKey, ofA claim, b vipKey, ofB claim) int {
	return cmp.Or(model.Age{Created: ofA.created, Key: a.Of}.Compare(model.Age{Created: ofB.created, Key: b.Of}),
		strings.Compare(a.Name.host, b.Name.host))
}

// allocator holds the indexes of the addresses in use. They cover hidden namespaces too, which may be shown later.
type allocator struct {
	byStored  *krt.Index[netip.Addr, vipKey, claim]
	bySpec    *krt.Index[netip.Addr, model.Key, *model.ServiceEntry]
	byService *krt.Index[netip.Addr, model.Key, *model.Service]
}

// allocate returns the address of each need. One whose lane is full has none.
func allocate(
	in *model.Inputs, mesh *settings.Settings, services *krt.Index[netip.Addr, model.Key, *model.Service],
) *krt.Collection[vipKey, netip.Addr] {
	claims := krt.Expand("claims to automatic VIPs", in.ServiceEntries.Collection, krt.Same, claimsOf)
	a := allocator{
		byStored: krt.NewIndex(claims, func(_ vipKey, c claim) []netip.Addr {
			if !c.stored.IsValid() {
				return nil
			}
			return []netip.Addr{c.stored}
		}),
		bySpec: krt.NewIndex(in.ServiceEntries.Collection,
			func(_ model.Key, object *model.ServiceEntry) (ips []netip.Addr) {
				for _, text := range object.Spec.GetAddresses() {
					if block, err := literal.ParseBlock(text); err == nil && block.IsSingleIP() {
						ips = append(ips, block.Addr())
					}
				}
				return ips
			}),
		byService: services,
	}
	upheld := krt.Map("upheld claims to automatic VIPs", claims, krt.Same,
		func(ctx *krt.Context, key vipKey, c claim) (claim, bool) {
			if c.stored.IsValid() && !a.keeps(ctx, key, c) {
				c.stored = netip.Addr{}
			}
			return c, mesh.Discovers(ctx, key.Of.Namespace)
		})
	waiting := krt.NewIndex(upheld, func(key vipKey, c claim) []lane {
		if c.stored.IsValid() {
			return nil
		}
		l, _ := start(key)
		return []lane{l}
	})
	given := krt.Group("new automatic VIPs", waiting, maps.Equal, a.fill)
	return krt.Map("automatic VIPs", upheld, krt.Same, func(ctx *krt.Context, key vipKey, c claim) (netip.Addr, bool) {
		if c.stored.IsValid() {
			return c.stored, true
		}
		l, _ := start(key)
		inLane, _ := given.Fetch(ctx, l)
		ip, ok := inLane[key]
		return ip, ok
	})
}

func some[K, V any](items iter.Seq2[K, V]) bool {
	for range items {
		return true
	}
	return false
}

func (a allocator) inSomeSpec(ctx *krt.Context, ip netip.Addr) bool {
	return some(a.bySpec.Fetch(ctx, ip)) || some(a.byService.Fetch(ctx, ip))
}

func (a allocator) keeps(ctx *krt.Context, key vipKey, c claim) bool {
	for rivalKey, rival := range a.byStored.Fetch(ctx, c.stored) {
		if compareClaims(rivalKey, rival, key, c) < 0 {
			return false
		}
	}
	for rival := range a.bySpec.Fetch(ctx, c.stored) {
		if rival.Namespace == key.Of.Namespace || !isAutomatic(c.stored) {
			return false
		}
	}
	return !some(a.byService.Fetch(ctx, c.stored))
}

// holder returns the entry that has block as an automatic address, which no other may then be served at.
func (e *Entries) holder(ctx *krt.Context, block netip.Prefix) (entry model.Key, held bool) {
	if block.IsSingleIP() && isAutomatic(block.Addr()) {
		for key := range e.byVIP.Fetch(ctx, block.Addr()) {
			return key.Of, true
		}
	}
	return entry, false
}

// Holder returns the entry that has an address as an automatic one.
func (e *Entries) Holder(ctx *krt.Context, ip netip.Addr) (entry model.Key, held bool) {
	return e.holder(ctx, netip.PrefixFrom(ip, ip.BitLen()))
}

func (a allocator) fill(ctx *krt.Context, l lane, waiting iter.Seq2[vipKey, claim]) (map[vipKey]netip.Addr, bool) {
	claims := maps.Collect(waiting)
	given := make(map[vipKey]netip.Addr, len(claims))
	var tried [laneLength]bool
	for _, key := range slices.SortedFunc(maps.Keys(claims), func(a, b vipKey) int {
		return compareClaims(a, claims[a], b, claims[b])
	}) {
		_, first := start(key)
		for step := range laneLength {
			at := first + byte(step)
			if tried[at] {
				continue
			}
			tried[at] = true
			if ip := l.address(at); !some(a.byStored.Fetch(ctx, ip)) && !a.inSomeSpec(ctx, ip) {
				given[key] = ip
				break
			}
		}
	}
	return given, true
}

// Addresses returns where one host of s is: at the entry's own addresses, or else at its automatic ones.
func (e *Entries) Addresses(ctx *krt.Context, s *Service, hostname string) (addresses []netip.Prefix) {
	if len(s.Addresses) > 0 {
		return s.Addresses
	}
	for _, ipv6 := range [...]bool{false, true} {
		if ip, has := e.vips.Fetch(ctx, vipKey{Of: s.Key, Name: need{hostname, ipv6}}); has {
			addresses = append(addresses, netip.PrefixFrom(ip, ip.BitLen()))
		}
	}
	return addresses
}

// Addressless lists the hosts that s serves at no address, and reports whether those are all that it serves.
func (e *Entries) Addressless(ctx *krt.Context, s *Service) (hosts []string, all bool) {
	if len(s.Addresses) > 0 {
		return nil, false
	}
	all = true
	for _, host := range s.Spec.GetHosts() {
		switch {
		case !e.Serves(ctx, s, host):
		case len(e.Addresses(ctx, s, host)) == 0:
			hosts = append(hosts, host)
		default:
			all = false
		}
	}
	return hosts, all
}

// AddressRemedy says how to give an address to the hosts of s that have none.
func AddressRemedy(s *Service) string {
	const orWrite = ", or list the host's addresses in spec.addresses."
	switch {
	case strings.EqualFold(s.Labels.Get(config.LabelAutoAllocate), "false"):
		return "Remove the label " + config.LabelAutoAllocate + orWrite
	case slices.ContainsFunc(s.Spec.GetHosts(), IsWildcard):
		return "Use resolution DYNAMIC_DNS with a waypoint" + orWrite
	}
	return "Use resolution DNS to get an automatic address" + orWrite
}

// ServiceWithIP returns the Kubernetes Service whose cluster IP is block.
func (e *Entries) ServiceWithIP(ctx *krt.Context, block netip.Prefix) (service model.Key, found bool) {
	for key := range e.byClusterIP.Fetch(ctx, block.Addr()) { // Only files can give two Services one address.
		if block.IsSingleIP() && e.mesh.Discovers(ctx, key.Namespace) && (!found || key.Compare(service) < 0) {
			service, found = key, true
		}
	}
	return service, found
}

// VIPs returns what an entry's status.addresses should be.
func (e *Entries) VIPs(ctx *krt.Context, key model.Key, object *model.ServiceEntry) (vips []model.HostAddress) {
	if object.Unreadable != "" {
		return object.VIPs // What it needs is unclear, and the release that understands it will want them back.
	}
	for _, n := range needs(object) {
		if ip, has := e.vips.Fetch(ctx, vipKey{Of: key, Name: n}); has {
			vips = append(vips, model.HostAddress{Host: n.host, Value: ip.String()})
		}
	}
	return vips
}
