package capture

import (
	"errors"
	"fmt"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/mizzen-mesh/mizzen/cni/internal/podnetns"
)

// Session holds short-lived netlink sockets in one network namespace, usually a pod's. After an error, open a new one:
// the socket may still hold replies to the request that failed.
type Session struct {
	ns     *podnetns.Handle
	nft    *nftables.Conn
	routes *netlink.Handle
}

// Open starts a session with ns, which must stay open until the session is closed.
func Open(ns *podnetns.Handle) (*Session, error) {
	s := &Session{ns: ns}
	err := ns.Do(func() (err error) {
		s.nft, err = nftables.New(nftables.AsLasting())
		if err == nil {
			s.routes, err = netlink.NewHandle(unix.NETLINK_ROUTE)
		}
		return err
	})
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("open netlink in the pod: %w", err)
	}
	return s, nil
}

// Close ends the session.
func (s *Session) Close() {
	if s.routes != nil {
		s.routes.Close()
	}
	if s.nft != nil {
		_ = s.nft.CloseLasting() // Nothing is buffered.
	}
}

// Inspect compares the pod's rules and routes with what c asks for.
func (s *Session) Inspect(c Config) (Condition, error) {
	condition, err := podTable(c).inspect(s.nft)
	if err != nil || condition != Intact {
		return condition, err
	}
	families, err := s.families(c)
	if err != nil {
		return "", err
	}
	for _, family := range families {
		if ok, err := s.hasReturnPath(family); !ok {
			return Altered, err
		}
	}
	return Intact, nil
}

// Apply makes the pod's rules and routes what c asks for. The routes go first, as they do nothing without the rules.
func (s *Session) Apply(c Config) error {
	// The runtime may bring loopback up beside our chain of plugins and not before it.
	if err := s.routes.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopback}}); err != nil {
		return fmt.Errorf("bring loopback up: %w", err)
	}
	families, err := s.families(c)
	if err != nil {
		return err
	}
	for _, family := range families {
		if err := s.addReturnPath(family); err != nil {
			return err
		}
	}
	return podTable(c).ensure(s.nft)
}

// Tables reports whether the pod has our capture table, and our block table.
func (s *Session) Tables() (captured, blocked bool, err error) {
	capture, err := findTable(s.nft, tableName)
	if err != nil {
		return false, false, err
	}
	block, err := findTable(s.nft, blockTableName)
	return capture != nil, block != nil, err
}

// Remove takes away all that Apply and Block wrote. The tables go last, so that they show an unfinished removal.
func (s *Session) Remove() error {
	if err := errors.Join(s.removeReturnPath(unix.AF_INET), s.removeReturnPath(unix.AF_INET6)); err != nil {
		return err
	}
	return s.RemoveTables()
}

// RemoveTables leaves the return path, for rules of Istio's that use it too.
func (s *Session) RemoveTables() error {
	if err := deleteTable(s.nft, tableName); err != nil {
		return err
	}
	return s.Unblock()
}

// Block drops all traffic but loopback's.
func (s *Session) Block() error { return blockTable().ensure(s.nft) }

// Unblock undoes Block, if it was done.
func (s *Session) Unblock() error { return deleteTable(s.nft, blockTableName) }

// CheckKernel tries every feature that we need, in a namespace of its own.
func CheckKernel(c Config) error {
	scratch, err := podnetns.New()
	if err != nil {
		return fmt.Errorf("cannot make a network namespace, which needs the capability SYS_ADMIN: %w", err)
	}
	defer scratch.Close()
	if err := tryRules(scratch, c); err != nil {
		return fmt.Errorf(
			"cannot capture traffic on this kernel; it needs nftables with the inet family, NAT, redirection, "+
				"conntrack marks and zones, and policy routing, and the agent needs the capability NET_ADMIN: %w", err)
	}
	return nil
}

func tryRules(scratch *podnetns.Handle, c Config) error {
	s, err := Open(scratch)
	if err != nil {
		return err
	}
	defer s.Close()
	c.DNS = true // Any pod may ask for it.
	if err := s.Apply(c); err != nil {
		return err
	}
	condition, err := s.Inspect(c)
	if err != nil {
		return err
	}
	if condition != Intact {
		return fmt.Errorf("rules read back as %s", condition)
	}
	return hostTable(c.Probes).write(s.nft, nil)
}
