package capture

import (
	"errors"
	"fmt"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/mizzen-mesh/mizzen/cni/internal/netns"
)

// Pod is a short session with one pod's network namespace. After an error, open a new one: the socket may still hold
// replies to the request that failed.
type Pod struct {
	ns     *netns.Handle
	nft    *nftables.Conn
	routes *netlink.Handle
}

// Open starts a session with ns, which must stay open as long.
func Open(ns *netns.Handle) (*Pod, error) {
	p := &Pod{ns: ns}
	err := ns.Do(func() (err error) {
		if p.nft, err = nftables.New(nftables.AsLasting()); err == nil {
			p.routes, err = netlink.NewHandle(unix.NETLINK_ROUTE)
		}
		return err
	})
	if err != nil {
		p.Close()
		return nil, fmt.Errorf("open netlink in the pod: %w", err)
	}
	return p, nil
}

// Close ends the session.
func (p *Pod) Close() {
	if p.routes != nil {
		p.routes.Close()
	}
	if p.nft != nil {
		_ = p.nft.CloseLasting() // Nothing is buffered.
	}
}

// Inspect compares the pod's rules and routes with what c asks for.
func (p *Pod) Inspect(c Config) (Condition, error) {
	condition, err := podTable(c).inspect(p.nft)
	if err != nil || condition != Intact {
		return condition, err
	}
	families, err := p.families(c)
	if err != nil {
		return "", err
	}
	for _, family := range families {
		if ok, err := p.hasReturnPath(family); !ok {
			return Altered, err
		}
	}
	return Intact, nil
}

// Apply makes the pod's rules and routes what c asks for. The routes go first, as they do nothing without the rules.
func (p *Pod) Apply(c Config) error {
	// The runtime may bring loopback up beside our chain of plugins and not before it.
	if err := p.routes.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopback}}); err != nil {
		return fmt.Errorf("bring loopback up: %w", err)
	}
	families, err := p.families(c)
	if err != nil {
		return err
	}
	for _, family := range families {
		if err := p.addReturnPath(family); err != nil {
			return err
		}
	}
	return podTable(c).ensure(p.nft)
}

// Tables reports whether the pod has our capture table, and our block table.
func (p *Pod) Tables() (captured, blocked bool, err error) {
	capture, err := findTable(p.nft, tableName)
	if err != nil {
		return false, false, err
	}
	block, err := findTable(p.nft, blockTableName)
	return capture != nil, block != nil, err
}

// Remove takes away all that Apply and Block wrote. The tables go last, so that they show an unfinished removal.
func (p *Pod) Remove() error {
	if err := errors.Join(p.removeReturnPath(unix.AF_INET), p.removeReturnPath(unix.AF_INET6)); err != nil {
		return err
	}
	return p.RemoveTables()
}

// RemoveTables leaves the return path, for rules of Istio's that use it too.
func (p *Pod) RemoveTables() error {
	if err := deleteTable(p.nft, tableName); err != nil {
		return err
	}
	return p.Unblock()
}

// Block drops all traffic but loopback's.
func (p *Pod) Block() error { return blockTable().ensure(p.nft) }

// Unblock undoes Block, if it was done.
func (p *Pod) Unblock() error { return deleteTable(p.nft, blockTableName) }

// CheckKernel tries every feature that we need, in a namespace of its own.
func CheckKernel(c Config) error {
	scratch, err := netns.New()
	if err != nil {
		return fmt.Errorf("cannot make a network namespace, which needs the capability SYS_ADMIN: %w", err)
	}
	defer scratch.Close()
	if err := rehearse(scratch, c); err != nil {
		return fmt.Errorf("cannot capture traffic on this kernel; it needs nftables with the inet family, NAT, redirection, "+
			"conntrack marks and zones, and policy routing, and we need the capability NET_ADMIN: %w", err)
	}
	return nil
}

func rehearse(scratch *netns.Handle, c Config) error {
	p, err := Open(scratch)
	if err != nil {
		return err
	}
	defer p.Close()
	c.DNS = true // Any pod may ask for it.
	if err := p.Apply(c); err != nil {
		return err
	}
	condition, err := p.Inspect(c)
	if err != nil {
		return err
	}
	if condition != Intact {
		return fmt.Errorf("rules read back as %s", condition)
	}
	return hostTable(c.Probes).write(p.nft, nil)
}
