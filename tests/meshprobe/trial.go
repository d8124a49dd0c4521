package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

const (
	patience    = 10 * time.Minute
	loneChanges = 30
)

type figure struct {
	Name  string
	Value float64
}

// load is the work that every program is given.
type load struct {
	pods, clients, events, rate int
	policy                      bool
}

// trial measures one program. Lower is better for every figure.
type trial struct {
	*harness.Cluster
	dir string
	load
	plane   *harness.Plane
	proxies []*harness.Proxy
	flights atomic.Pointer[map[string]*flight]
	updates atomic.Int64 // Address resources that proxies have received.
	strict  atomic.Int64 // Those among them that name the strict policy.
	figures []figure
}

// flight follows one pod change from the API server to the last proxy.
type flight struct {
	seen, delivered atomic.Int64 // Unix nanoseconds
	proxies         atomic.Int32
}

func (t *trial) note(name string, value float64) { t.figures = append(t.figures, figure{name, value}) }

// timed notes a phase's wall time and the control plane's processor time.
func (t *trial) timed(name string, phase func() error) error {
	began, cpu := time.Now(), t.cpu()
	err := phase()
	t.note(name+", wall s", time.Since(began).Seconds())
	t.note(name+", cpu s", (t.cpu() - cpu).Seconds())
	return err
}

// calm waits, for a minute at most, until the control plane has finished its background work.
func (t *trial) calm() {
	for range 60 {
		cpu := t.cpu()
		time.Sleep(time.Second)
		if t.cpu()-cpu < 30*time.Millisecond {
			return
		}
	}
}

// warmUp is a start that is not measured. It fills the page cache and the API server's, and makes the CA's root.
func (t *trial) warmUp(ctx context.Context, program string) (err error) {
	if err = t.start(program); err != nil {
		return err
	}
	defer t.plane.Stop()
	_, err = t.firstSync(ctx)
	return err
}

func (t *trial) run(ctx context.Context, program string) (err error) {
	t.flights.Store(&map[string]*flight{})
	if err = t.start(program); err != nil {
		return err
	}
	defer t.plane.Stop()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var known map[string]string
	if err := t.timed("start to first full sync", func() (err error) { known, err = t.firstSync(ctx); return err }); err != nil {
		return err
	}
	t.calm()
	t.note("resident with no proxies, MiB", t.mebibytes("VmRSS"))

	firstWave, disconnect := context.WithCancel(ctx)
	err = t.timed("all proxies connect", func() error { return t.connect(firstWave, nil, len(known)) })
	disconnect()
	if err != nil {
		return err
	}
	t.calm()
	if err := t.timed("all proxies reconnect", func() error { return t.connect(ctx, known, 0) }); err != nil {
		return err
	}
	var sent int64
	for _, p := range t.proxies {
		sent += p.Bytes.Load()
	}
	t.note("sent again on reconnect, KiB a proxy", float64(sent)/1024/float64(t.clients))
	t.calm()
	if err := t.churn(ctx, "lone change", 0, loneChanges, 3); err != nil {
		return err
	}
	if err := t.churn(ctx, "churn", loneChanges, t.events, t.rate); err != nil {
		return err
	}
	if t.policy {
		err = t.meshWidePolicy(ctx)
	}
	t.note("peak resident, MiB", t.mebibytes("VmHWM"))
	return err
}

// firstSync returns the version of every address, once one proxy has them all.
func (t *trial) firstSync(ctx context.Context) (map[string]string, error) {
	if err := await(ctx, "/ready", patience, func() bool { return t.plane.Ready() == nil }); err != nil {
		return nil, err
	}
	known, done := map[string]string{}, make(chan struct{})
	var count atomic.Int64
	first := &harness.Proxy{Receive: func(typeURL string, r harness.Resource) {
		if typeURL == harness.AddressType {
			known[string(r.Name)] = string(r.Version)
			count.Store(int64(len(known)))
		}
	}}
	ctx, cancel := context.WithCancel(ctx)
	go func() { first.Follow(ctx, t.plane.XDS); close(done) }()
	err := await(ctx, "every pod and Service", patience, func() bool { return count.Load() > int64(t.pods+t.pods/podsPerService) })
	cancel()
	<-done
	return known, err
}

// connect starts all proxies at once, and waits until each has that many addresses.
func (t *trial) connect(ctx context.Context, known map[string]string, addresses int) error {
	t.proxies = nil
	t.updates.Store(0)
	for i := range t.clients {
		p := &harness.Proxy{Number: i, Receive: t.received, Known: func(typeURL string) map[string]string {
			return map[string]map[string]string{harness.AddressType: known}[typeURL]
		}}
		t.proxies = append(t.proxies, p)
		go p.Follow(ctx, t.plane.XDS)
	}
	return await(ctx, "all proxies to sync", patience, func() bool {
		return t.updates.Load() >= int64(addresses*t.clients) && !slices.ContainsFunc(t.proxies, func(p *harness.Proxy) bool { return !p.Synced() })
	})
}

func (t *trial) received(typeURL string, r harness.Resource) {
	if typeURL != harness.AddressType {
		return
	}
	t.updates.Add(1)
	if bytes.Contains(r.Body, []byte("istio_converted_static_strict")) {
		t.strict.Add(1)
	}
	f := (*t.flights.Load())[string(r.Name)]
	if f == nil {
		return
	}
	unhealthy := false
	harness.EachField(r.Body, func(_ int, workload []byte) {
		harness.EachField(workload, func(number int, _ []byte) { unhealthy = unhealthy || number == 17 })
	})
	if unhealthy && int(f.proxies.Add(1)) == t.clients {
		f.delivered.Store(time.Now().UnixNano())
	}
}

// churn makes pods unready at a steady rate. Delay runs from the moment that a
// plain watch on the API server sees a change until the last proxy has it.
func (t *trial) churn(ctx context.Context, name string, first, events, rate int) error {
	services := t.pods / podsPerService
	pods, flights := make([]int, events), map[string]*flight{}
	for e := range events {
		pods[e] = ((first+e)%services*podsPerService + (first+e)/services) % t.pods
		flights[podResource(pods[e])] = &flight{}
	}
	t.flights.Store(&flights)
	stopWatch, err := t.stampChanges(ctx, flights)
	if err != nil {
		return err
	}
	defer stopWatch()
	cpu := t.cpu()
	if err := t.setReady(ctx, pods, false, rate); err != nil {
		return err
	}
	var delays []float64
	for _, f := range flights {
		if err := await(ctx, "a change to reach every proxy", patience, func() bool { return f.delivered.Load() != 0 && f.seen.Load() != 0 }); err != nil {
			return err
		}
		delays = append(delays, float64(f.delivered.Load()-f.seen.Load())/1e6)
	}
	slices.Sort(delays)
	t.note(name+", delay p50 ms", delays[len(delays)/2])
	if len(delays) >= 100 {
		t.note(name+", delay p99 ms", delays[len(delays)*99/100])
	}
	t.note(name+", cpu ms a change", (t.cpu()-cpu).Seconds()*1000/float64(events))
	t.flights.Store(&map[string]*flight{})
	defer t.calm()
	return t.setReady(ctx, pods, true, 100)
}

func (t *trial) stampChanges(ctx context.Context, flights map[string]*flight) (stop func(), err error) {
	pods := t.Typed.CoreV1().Pods("")
	list, err := pods.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return nil, err
	}
	changes, err := watchtools.NewRetryWatcherWithContext(ctx, list.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: pods.Watch})
	if err != nil {
		return nil, err
	}
	go func() {
		for event := range changes.ResultChan() {
			if pod, ok := event.Object.(*corev1.Pod); ok {
				if f := flights["Kubernetes//Pod/"+pod.Namespace+"/"+pod.Name]; f != nil {
					f.seen.CompareAndSwap(0, time.Now().UnixNano())
				}
			}
		}
	}()
	return changes.Stop, nil
}

// setReady does for each pod what the kubelet and then the EndpointSlice controller would.
func (t *trial) setReady(ctx context.Context, pods []int, ready bool, rate int) error {
	status := map[bool]string{true: "True", false: "False"}[ready]
	tick := time.NewTicker(time.Second / time.Duration(rate))
	defer tick.Stop()
	failures := make([]error, len(pods))
	var writers sync.WaitGroup
	for n, i := range pods {
		<-tick.C
		writers.Go(func() {
			patch := fmt.Appendf(nil, `[{"op":"replace","path":"/status/conditions/0/status","value":%q}]`, status)
			_, podErr := t.Typed.CoreV1().Pods(podNamespace(i)).Patch(ctx, podName(i), types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: "kubelet"}, "status")
			patch = fmt.Appendf(nil, `[{"op":"replace","path":"/endpoints/%d/conditions/ready","value":%v}]`, i%podsPerService, ready)
			_, sliceErr := t.Typed.DiscoveryV1().EndpointSlices(podNamespace(i)).Patch(ctx, serviceName(i), types.JSONPatchType, patch, metav1.PatchOptions{})
			failures[n] = errors.Join(podErr, sliceErr)
		})
	}
	writers.Wait()
	return errors.Join(failures...)
}

// meshWidePolicy turns on strict mTLS everywhere, which changes every workload.
func (t *trial) meshWidePolicy(ctx context.Context) error {
	t.strict.Store(0)
	return errors.Join(t.timed("mesh-wide policy change", func() error {
		if err := t.Become(ctx, harness.Security("PeerAuthentication", "istio-system", "default", "{mtls: {mode: STRICT}}")); err != nil {
			return err
		}
		return await(ctx, "every workload to change", patience, func() bool { return t.strict.Load() >= int64(t.pods*t.clients) })
	}), t.Become(ctx, ""))
}
