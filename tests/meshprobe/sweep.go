package main

import (
	"bytes"
	"sync/atomic"
)

// sweep follows a change to many Workloads, which is over when every proxy has a mark in each of the first pods.
type sweep struct {
	mark []byte
	has  [][]bool // By proxy and pod.
	left atomic.Int64
}

func (t *trial) startSweep(mark string, pods int) *sweep {
	s := &sweep{mark: []byte(mark), has: make([][]bool, t.clients)}
	for proxy := range s.has {
		s.has[proxy] = make([]bool, pods)
	}
	s.left.Store(int64(pods * t.clients))
	t.sweep.Store(s)
	return s
}

func (s *sweep) received(proxy, pod int, address []byte) {
	if s != nil && pod < len(s.has[proxy]) && !s.has[proxy][pod] && bytes.Contains(address, s.mark) {
		s.has[proxy][pod] = true
		s.left.Add(-1)
	}
}

func (s *sweep) over() bool { return s.left.Load() == 0 }
