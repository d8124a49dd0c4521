package faults

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/grpc"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

// Witness is a proxy that keeps what it is told as ztunnel does, and notes whatever would have harmed one.
type Witness struct {
	proxy harness.Proxy
	world *World
	// Stop disconnects it.
	Stop func()
	// stalled is held to keep it from reading.
	stalled sync.RWMutex

	mu       sync.Mutex
	held     map[string]map[string]holding // By type and name.
	named    map[string]int                // How many Workloads name each policy.
	answers  int                           // Responses on this stream.
	streams  int
	harm     error
	setbacks []time.Duration
}

type holding struct {
	version   string
	content   uint64
	policies  []string
	addressed bool
}

// Witness connects the proxy of one node, until ctx ends or it is stopped.
func (w *World) Witness(ctx context.Context, node int, address string, options ...grpc.DialOption) *Witness {
	p := &Witness{world: w, named: map[string]int{}, held: map[string]map[string]holding{harness.AddressType: {}, harness.PolicyType: {}}}
	p.proxy = harness.Proxy{Number: node, Known: p.versions, Receive: p.receive, Applied: p.applied, Dial: options}
	ctx, cancel := context.WithCancel(ctx)
	var following sync.WaitGroup
	following.Go(func() { p.proxy.Follow(ctx, address) })
	p.Stop = func() {
		cancel()
		following.Wait()
	}
	return p
}

func (p *Witness) versions(typeURL string) map[string]string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.answers > 0 {
		p.answers, p.streams = 0, p.streams+1
	}
	versions := map[string]string{}
	for name, h := range p.held[typeURL] {
		versions[name] = h.version
	}
	return versions
}

func (p *Witness) receive(typeURL string, r harness.Resource) {
	p.mu.Lock()
	defer p.mu.Unlock()
	name, held := string(r.Name), p.held[typeURL]
	for _, policy := range held[name].policies {
		p.named[policy]--
	}
	if r.Removed {
		delete(held, name)
		p.judgeRemoval(name)
		return
	}
	h := holding{version: string(r.Version), content: xxhash.Sum64(r.Body)}
	if typeURL == harness.AddressType {
		harness.Field(r.Body, 1, func(workload []byte) {
			harness.Field(workload, 3, func([]byte) { h.addressed = true })
			harness.Field(workload, 16, func(policy []byte) {
				h.policies = append(h.policies, string(policy))
				p.named[string(policy)]++
			})
		})
	}
	held[name] = h
}

// judgeRemoval lets one thing pass. Replicas do not hear of a change at the same instant, so a proxy that moves to
// another can lose, in that one's first answers, what has only just been made. A run reports how new that was.
func (p *Witness) judgeRemoval(name string) {
	const firstAnswers = 4 // Policies, addresses, those for its node alone, and the rest of the policies.
	switch f, unbroken := p.world.unbroken(name); {
	case !unbroken:
	case f.young && p.answers < firstAnswers:
		p.setbacks = append(p.setbacks, time.Since(f.since))
	case p.harm == nil:
		p.harm = fmt.Errorf("the proxy of node-%d was told to remove %s, which exists (%+v, in answer %d at %v)", p.proxy.Number, name, f, p.answers+1, time.Now())
	}
}

func (p *Witness) applied() {
	p.mu.Lock()
	p.answers++
	for policy, count := range p.named {
		if _, has := p.held[harness.PolicyType][policy]; count > 0 && !has && p.harm == nil {
			p.harm = fmt.Errorf("the proxy of node-%d held %d Workloads that name %s, and not that policy", p.proxy.Number, count, policy)
		}
	}
	p.mu.Unlock()
	p.stalled.RLock()
	defer p.stalled.RUnlock()
}

// Harm is the first thing that it should never have been told.
func (p *Witness) Harm() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.harm
}

// Streams counts those that it has had an answer on, less the present one.
func (p *Witness) Streams() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.streams
}

// Same returns an error unless it holds the bytes and versions that other does.
func (p *Witness) Same(other *Witness) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	other.mu.Lock()
	defer other.mu.Unlock()
	for typeURL, held := range p.held {
		wanted := other.held[typeURL]
		for _, side := range []map[string]holding{held, wanted} {
			for name := range side {
				if got, want := held[name], wanted[name]; got.version != want.version || got.content != want.content {
					return fmt.Errorf("the proxy of node-%d has %s as %+v, want %+v", p.proxy.Number, name, got, want)
				}
			}
		}
	}
	return nil
}

// Right returns an error unless it holds every resource in the ledger, and no other pod with an address.
func (p *Witness) Right() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.world.mu.Lock()
	defer p.world.mu.Unlock()
	for name := range p.world.live {
		_, isAddress := p.held[harness.AddressType][name]
		if _, isPolicy := p.held[harness.PolicyType][name]; !isAddress && !isPolicy {
			return fmt.Errorf("the proxy of node-%d lacks %s", p.proxy.Number, name)
		}
	}
	for name, h := range p.held[harness.AddressType] {
		if _, live := p.world.live[name]; !live && h.addressed && strings.HasPrefix(name, "Kubernetes//Pod/faults-") {
			return fmt.Errorf("the proxy of node-%d still has %s", p.proxy.Number, name)
		}
	}
	return nil
}
