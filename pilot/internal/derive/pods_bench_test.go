package derive_test

import (
	"fmt"
	"net/netip"
	"runtime"
	"testing"
	"time"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/source/manifest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive"
	"github.com/mizzen-mesh/mizzen/pilot/internal/policy"
	"github.com/mizzen-mesh/mizzen/pilot/internal/xds"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// replica is one of ten pods of an app, with 20 apps to a namespace and 50 pods to a node.
func replica(i, pods int, ready bool) (model.Key, *model.Pod) {
	app := fmt.Sprint("app-", i/10)
	return model.Key{Namespace: fmt.Sprint("team-", i/200), Name: fmt.Sprintf("%s-7d9c6b5f48-%05d", app, i)}, &model.Pod{
		PodFacts: model.PodFacts{
			UID: fmt.Sprintf("%036d", i), Node: fmt.Sprint("node-", i%(pods/50)), ServiceAccount: app, Owner: app, Phase: model.Running, Ready: ready, Redirected: true,
			Labels: krt.NewLabels(map[string]string{"app": app, "version": "v1", "pod-template-hash": "7d9c6b5f48", "team": "payments"}),
		},
		IPs: []netip.Addr{netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)})}, Ports: []model.NamedPort{{Name: "http", Number: 8080}},
	}
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// BenchmarkReadinessChange follows one pod's change from its input to the server's log.
func BenchmarkReadinessChange(b *testing.B) {
	for _, pods := range []int{1000, 100_000} {
		b.Run(fmt.Sprint("pods=", pods), func(b *testing.B) {
			heap, began := liveHeap(), time.Now()
			m := derive.New(model.DefaultInstall(), policy.Options{})
			m.OnUpdate(xds.NewServer(m, xds.Options{}).Publish)
			manifest.Clear(m.Inputs)
			for i := range pods {
				key, pod := replica(i, pods, true)
				m.Pods.Set(key, pod)
				m.Nodes.Set(model.Key{Name: pod.Node}, model.Node{Locality: model.Locality{Region: "west", Zone: "west-1"}})
				m.Services.Set(model.Key{Namespace: key.Namespace, Name: pod.Owner}, &model.Service{
					ServiceFacts: model.ServiceFacts{Selector: krt.NewLabels(map[string]string{"app": pod.Owner})},
					Ports:        []model.ServicePort{{Name: "http", Number: 80, TargetName: "http"}},
				})
			}
			m.Graph.Flush()
			start, heap := time.Since(began), liveHeap()-heap

			key, ready := replica(0, pods, true)
			_, unready := replica(0, pods, false)
			for i := 0; b.Loop(); i++ {
				m.Pods.Set(key, [...]*model.Pod{unready, ready}[i%2])
				m.Graph.Flush()
			}
			b.ReportMetric(heap/float64(pods), "heap-B/pod")
			b.ReportMetric(float64(start.Microseconds())/float64(pods), "start-µs/pod")
		})
	}
}
