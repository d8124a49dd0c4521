package xds

import (
	"slices"
	"sync"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/serve/budget"
	"github.com/mizzen-mesh/mizzen/pkg/workloadapi"
	"github.com/mizzen-mesh/mizzen/pkg/workloadapi/security"
)

// Deriver makes the resources that exist only while a client subscribes to them.
type Deriver interface {
	// Types lists the type URLs that Want takes.
	Types() []string
	// Want must not block. A wanted resource is published soon after, even if only as missing.
	Want(key resource.Key, wanted bool)
	// Configure is Want for all the listeners, clusters and Secrets of a proxy. They are published together. There is
	// always a listener and a cluster, if only a missing one.
	Configure(proxy ir.Proxy, wanted bool)
	// Unwritable must not block. While it holds, the proxy's listeners are made without the file.
	Unwritable(file ir.LogFile, is bool)
}

// store holds what is served. One lock covers all types, so a push sees whole updates only.
type store struct {
	mu        sync.RWMutex
	addresses *log
	policies  *log
	workloads *log // Nil until a client asks for that type.
	// barriers counts the updates that flush all pending chunks.
	barriers uint64
	// policyEdits counts the updates that edit or delete a policy.
	policyEdits uint64
	// nodeOnly has, by node and name, the Workloads that only the ztunnel on that node may see.
	nodeOnly map[string]map[string]*resource.Resource

	refused        func(Refusal, bool) // It is as in [Options].
	deriver        Deriver
	derived        map[resource.Key]*resource.Resource
	subscribers    map[resource.Key]map[*namedWatch]struct{}
	ownedResources ownedResources
	// nextDerived is closed, and replaced, by each update that has derived resources.
	nextDerived chan struct{}

	// Each class of caller is paced by itself, and has its own queue for chunks.
	pacers    [budget.Classes]pacer
	sendSlots [budget.Classes]chan struct{}
	synced    chan struct{}
}

func newStore(deriver Deriver, refused func(Refusal, bool)) *store {
	s := &store{
		addresses: newLog(workloadapi.AddressType), policies: newLog(security.AuthorizationType),
		nodeOnly: map[string]map[string]*resource.Resource{},
		deriver:  deriver, refused: refused, derived: map[resource.Key]*resource.Resource{},
		subscribers:    map[resource.Key]map[*namedWatch]struct{}{},
		ownedResources: newOwnedResources(), nextDerived: make(chan struct{}), synced: make(chan struct{}),
	}
	for class := range budget.Classes {
		s.pacers[class], s.sendSlots[class] = newPacer(class), make(chan struct{}, maxSendSlots)
	}
	return s
}

func (s *store) logOf(typeURL string) *log {
	switch typeURL {
	case workloadapi.AddressType:
		return s.addresses
	case security.AuthorizationType:
		return s.policies
	case workloadType:
		return s.workloads
	}
	return nil
}

func (s *store) publish(update *resource.Update) {
	s.mu.Lock()
	var wake recipients
	if update.Barrier || slices.ContainsFunc(update.Policies, s.policies.recreates) {
		s.barriers++
	}
	if update.EditsPolicy {
		s.policyEdits++
	}
	public := s.setNodeOnly(update, &wake)
	s.addresses.apply(public, update.Queued, update.Bulk)
	s.policies.apply(update.Policies, update.Queued, false)
	s.applyWorkloads(public, update.Queued, update.Bulk)
	s.ownedResources.apply(update, &wake)
	wake.followers = len(public)+len(update.Policies) > 0
	for key, r := range update.Subscribed {
		if r == nil {
			delete(s.derived, key)
			continue
		}
		s.derived[key] = r
		for w := range s.subscribers[key] {
			w.invalidate(key.Name, update.Queued)
			wake.clients = append(wake.clients, w.client)
		}
	}
	if len(update.Subscribed)+len(update.Owned) > 0 {
		close(s.nextDerived)
		s.nextDerived = make(chan struct{})
	}
	select {
	case <-s.synced:
	default:
		close(s.synced)
	}
	s.mu.Unlock()
	for class := range s.pacers {
		s.pacers[class].announce(wake)
	}
}

// setNodeOnly applies the part of an update that is for one node alone, and returns the part that is for everyone.
func (s *store) setNodeOnly(update *resource.Update, wake *recipients) (public []resource.Change) {
	public = update.Addresses[:0]
	for _, c := range update.Addresses {
		for _, r := range [...]*resource.Resource{c.Old, c.New} {
			if r != nil && r.Node != "" && (r.NodeOnly || !update.Bulk) {
				wake.addNode(r.Node)
			}
		}
		if c.Old != nil && c.Old.NodeOnly {
			removeFrom(s.nodeOnly, c.Old.Node, c.Old.Name)
			c.Old = nil
		}
		if c.New != nil && c.New.NodeOnly {
			addTo(s.nodeOnly, c.New.Node, c.New.Name, c.New)
			c.New = nil
		}
		if c.Old != nil || c.New != nil {
			public = append(public, c)
		}
	}
	return public
}

// ensureAddressIndex prepares l for a client that does not take all of it.
func (s *store) ensureAddressIndex(l *log) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l == s.addresses && l.addressIndex == nil {
		l.addressIndex = newAddressIndex(l)
	}
}

// resubscribe adds w to the subscribers of some names and takes it from those of others.
func (s *store) resubscribe(w *namedWatch, add, remove []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range remove {
		key := w.key(name)
		removeFrom(s.subscribers, key, w)
		delete(w.stale, name)
		if s.subscribers[key] == nil {
			s.deriver.Want(key, false)
		}
	}
	for _, name := range add {
		key := w.key(name)
		if s.subscribers[key] == nil {
			s.deriver.Want(key, true)
		}
		addTo(s.subscribers, key, w, struct{}{})
		w.stale[name] = struct{}{}
	}
}
