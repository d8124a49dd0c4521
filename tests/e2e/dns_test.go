//go:build e2e

package e2e

import (
	"context"
	"log"
	"net"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"
)

// externalHosts stand for the internet. They resolve to the name server's own address, where a test can serve them.
var externalHosts = []string{"example.com.", "example.org."}

// serveClusterDNS answers queries for the IPv4 addresses of Services and externalHosts, for as long as the suite runs.
// Like the real thing, it answers from a cache while the API server is down.
func serveClusterDNS(address string) error {
	conn, err := net.ListenPacket("udp", net.JoinHostPort(address, "53"))
	if err != nil {
		return err
	}
	services := cache.NewStore(cache.MetaNamespaceKeyFunc)
	source := cache.NewListWatchFromClient(client.CoreV1().RESTClient(), "services", "", fields.Everything())
	go cache.NewReflector(source, &corev1.Service{}, services, 0).RunWithContext(context.Background())
	go func() {
		packet := make([]byte, 1500)
		for n, asker, err := conn.ReadFrom(packet); err == nil; n, asker, err = conn.ReadFrom(packet) {
			var query dnsmessage.Message
			if query.Unpack(packet[:n]) != nil || len(query.Questions) != 1 {
				continue
			}
			reply, err := clusterAnswer(services, address, &query).Pack()
			if err == nil {
				_, err = conn.WriteTo(reply, asker)
			}
			if err != nil {
				log.Printf("answer a DNS query: %v", err)
			}
		}
	}()
	return nil
}

func clusterAnswer(services cache.Store, ownAddress string, query *dnsmessage.Message) *dnsmessage.Message {
	question := query.Questions[0]
	reply := &dnsmessage.Message{
		Header: dnsmessage.Header{
			ID: query.ID, Response: true, Authoritative: true, RecursionAvailable: true,
			RCode: dnsmessage.RCodeNameError,
		},
		Questions: query.Questions,
	}
	host, inCluster := strings.CutSuffix(strings.ToLower(question.Name.String()), ".svc.cluster.local.")
	name, namespace, _ := strings.Cut(host, ".")
	stored, _, _ := services.GetByKey(namespace + "/" + name)
	address := ownAddress
	if service, exists := stored.(*corev1.Service); inCluster && exists {
		address = service.Spec.ClusterIP
	} else if !slices.Contains(externalHosts, host) {
		return reply
	}
	reply.RCode = dnsmessage.RCodeSuccess
	if ip, err := netip.ParseAddr(address); err == nil && ip.Is4() && question.Type == dnsmessage.TypeA {
		reply.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class, TTL: 5},
			Body:   &dnsmessage.AResource{A: ip.As4()},
		}}
	}
	return reply
}
