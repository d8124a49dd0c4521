package ztunnel

import (
	"net/netip"
	"time"

	"github.com/mizzen-mesh/mizzen/internal/flow"
	"github.com/mizzen-mesh/mizzen/internal/report"
)

// Open returns a record for each end of a connection that the ztunnel has. Its log has none until they close.
func (d *Dump) Open(now time.Time) (records []flow.Record) {
	for _, pod := range d.Local {
		own := flow.Peer{Name: pod.fields.Info.Name, Namespace: pod.fields.Info.Namespace}
		for _, c := range pod.fields.Connections.Outbound {
			r := c.record(flow.CallerOpen, c.Original, now)
			r.From.Name, r.From.Namespace = own.Name, own.Namespace
			if actual, _ := netip.ParseAddrPort(c.Actual); r.Transport == report.Plaintext {
				r.ToPort = actual.Port()
			}
			records = append(records, r)
		}
		for _, c := range pod.fields.Connections.Inbound {
			r := c.record(flow.ServerOpen, c.Actual, now)
			r.To.Name, r.To.Namespace, r.ToPort, r.Service = own.Name, own.Namespace, r.Called.Port(), c.Original
			records = append(records, r)
		}
	}
	return records
}

func (c connection) record(witness flow.Witness, called string, now time.Time) flow.Record {
	r := flow.Record{Witness: witness}
	r.From.Address, r.To.Address = hostOf(c.Source), hostOf(c.Actual)
	address, _ := netip.ParseAddrPort(called)
	r.Called = netip.AddrPortFrom(hostOf(called), address.Port())
	r.Verdict, r.Transport, r.Count, r.Open, r.First, r.Last = flow.Allowed, report.MutualTLS, 1, 1, now, now
	if c.Protocol == "TCP" {
		r.Transport = report.Plaintext
	}
	return r
}
