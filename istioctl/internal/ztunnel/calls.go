package ztunnel

import (
	"net/netip"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/model"
)

// Call is an open connection from a pod on the ztunnel's node to a service or workload of the mesh.
type Call struct {
	Caller model.Key
	// Target is the Service, ServiceEntry, Pod or WorkloadEntry whose address the caller dialled. Workload is true
	// for the address of a pod or of an entry's endpoint, as opposed to that of a service.
	Target   model.ID
	Workload bool
	// NextHop is the workload that ztunnel connected to, such as an endpoint or a waypoint's pod. It is zero if the
	// mesh has no workload at that address.
	NextHop model.Key
}

// Calls lists the outbound connections. The inbound ones are the same connections, seen from the other end.
func (d *Dump) Calls() (calls []Call) {
	book := d.addressBook()
	for _, pod := range d.Local {
		caller := model.Key{Namespace: pod.fields.Info.Namespace, Name: pod.fields.Info.Name}
		for _, c := range pod.fields.Connections.Outbound {
			call, dialled := Call{Caller: caller, NextHop: book.workloads[hostOf(c.Actual)].Key}, hostOf(c.Original)
			if call.Target, call.Workload = book.workloads[dialled]; !call.Workload {
				call.Target = book.serviceAt(dialled, caller.Namespace)
			}
			if call.Target != (model.ID{}) {
				calls = append(calls, call)
			}
		}
	}
	return calls
}

// hostOf returns the zero Addr for text that is not IP:PORT.
func hostOf(address string) netip.Addr {
	parsed, _ := netip.ParseAddrPort(address)
	return parsed.Addr().Unmap()
}

// addressBook says who has an address.
type addressBook struct {
	workloads map[netip.Addr]model.ID
	services  map[netip.Prefix][]model.ID
}

func (d *Dump) addressBook() addressBook {
	book := addressBook{map[netip.Addr]model.ID{}, map[netip.Prefix][]model.ID{}}
	for _, entry := range d.Workloads {
		w := entry.fields
		for _, text := range w.Addresses {
			if ip, err := netip.ParseAddr(text); err == nil && w.NetworkMode != "HostNetwork" {
				book.workloads[ip] = w.id()
			}
		}
	}
	for _, entry := range d.Services {
		s := entry.fields
		for _, text := range s.addresses() {
			if ip, err := netip.ParseAddr(text); err == nil {
				block := netip.PrefixFrom(ip, ip.BitLen())
				book.services[block] = append(book.services[block], s.id())
			}
		}
		for _, block := range s.Blocks {
			book.services[block.CIDR.Masked()] = append(book.services[block.CIDR.Masked()], s.id())
		}
	}
	return book
}

// serviceAt chooses as ztunnel does: the narrowest block wins, and then a service of the caller's namespace.
func (b addressBook) serviceAt(ip netip.Addr, callerNamespace string) model.ID {
	for bits := ip.BitLen(); bits >= 0; bits-- {
		block, _ := ip.Prefix(bits) // The length is in range.
		owners := b.services[block]
		for _, owner := range owners {
			if owner.Key.Namespace == callerNamespace {
				return owner
			}
		}
		if len(owners) > 0 {
			return owners[0]
		}
	}
	return model.ID{}
}

// id reads the kind from the UID, which starts with CLUSTER/GROUP/KIND/.
func (w workload) id() model.ID {
	id := model.ID{Key: model.Key{Namespace: w.Namespace, Name: w.Name}}
	if parts := strings.Split(w.UID, "/"); len(parts) > 2 {
		id.Kind = parts[2]
	}
	return id
}

func (s service) id() model.ID {
	id := model.ID{Kind: "ServiceEntry", Key: model.Key{Namespace: s.Namespace, Name: s.Name}}
	if strings.HasPrefix(s.Hostname, s.Name+"."+s.Namespace+".svc.") {
		id.Kind = "Service"
	}
	return id
}
