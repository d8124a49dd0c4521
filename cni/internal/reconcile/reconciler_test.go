package reconcile

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	mdnetlink "github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/mizzen-mesh/mizzen/cni/internal/capture"
	"github.com/mizzen-mesh/mizzen/cni/internal/nodetest"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/testutil/zdstest"
	"github.com/mizzen-mesh/mizzen/pkg/config/enrol"
	"github.com/mizzen-mesh/mizzen/pkg/zdsapi"
)

// addFails checks that an ADD gives up, for this reason.
func (p *pod) addFails(reason string) {
	p.w.Helper()
	ctx, cancel := context.WithTimeout(p.w.Context(), 200*time.Millisecond)
	defer cancel()
	if err := p.w.Add(ctx, p.request()); err == nil || !strings.Contains(err.Error(), reason) {
		p.w.Fatalf("got %v, want %q", err, reason)
	}
}

func TestAPodIsEnrolledBeforeItsAddReturns(t *testing.T) {
	w := running(t)
	w.apiDown.Store(true)
	p := w.create("mesh", "web")
	check(t, w.Add(t.Context(), p.request()))
	check(t, nodetest.Equal(p.describe(), "rules:intact proxy probes"))
	w.reported("web failed annotation")
	w.apiDown.Store(false)
	p.run().becomes(enrolled)
	check(t, errors.Join(nodetest.Equal(p.status().State, StateEnrolled), nodetest.Equal(w.Census()[StateEnrolled], 1)))

	other := w.launch("plain", "other")
	w.Audit(t.Context())
	check(t, errors.Join(nodetest.Equal(other.describe(), outside), nodetest.Equal(other.status().State, StateOutside)))
	other.awaitNetnsClosed()
	w.reported()
}

func TestAnAddWaitsForWhatItLacks(t *testing.T) {
	w := newFixture(t)
	w.start()
	w.launch("plain", "needs-no-ztunnel")
	p := w.create("late", "web")
	stale := *p
	stale.uid = "an earlier pod of this name"
	stale.addFails("has not seen the pod")
	p.addFails("its namespace has not been seen")

	added := make(chan error)
	go func() { added <- w.Add(t.Context(), p.request()) }()
	w.cache.Namespaces.Set(model.Key{Name: "late"}, ambient)
	w.cache.Graph.Flush()
	p.addFails("no ztunnel")
	w.connect()
	check(t, <-added)
	p.becomes(enrolled)
}

func TestAnUnusableSandboxIsRefused(t *testing.T) {
	w := running(t)
	p := w.create("mesh", "web")
	p.Path = "/proc/1/ns/net"
	p.addFails("the node's own network namespace")
	p.Path = "/var/run/netns/absent"
	p.addFails("no such file")
	(&pod{w: w, Sandbox: &nodetest.Sandbox{Netns: w.node.Netns, IPs: p.IPs}}).becomes(outside)
}

func TestOptingOutAndInEndsWhereTheLastEditSays(t *testing.T) {
	w := running(t)
	p := w.launch("mesh", "web")
	random := rand.New(rand.NewPCG(1, 2))
	for range 15 {
		// Edits race with the reconciler and with audits.
		var auditing sync.WaitGroup
		auditing.Go(func() { w.Audit(t.Context()) })
		var in bool
		for range 1 + random.IntN(4) {
			in = random.IntN(2) == 0
			p.label(map[bool]string{true: "ambient", false: "none"}[in])
		}
		auditing.Wait()
		p.becomes(map[bool]string{true: enrolled, false: outside}[in])
		if !in {
			p.awaitNetnsClosed()
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.reports) > 0 {
		t.Errorf("nothing was amiss, but it reported %q", w.reports)
	}
}

func TestOptingBackInBeforeTheAnnotationGoesIsNoRepair(t *testing.T) {
	w := running(t)
	p := w.launch("mesh", "web")
	p.becomes(enrolled)
	w.apiDown.Store(true)
	p.label("none")
	p.becomes("annotated:enabled " + outside)
	p.label("ambient")
	p.becomes(enrolled)
	w.mu.Lock()
	defer w.mu.Unlock()
	if slices.Contains(w.reports, "web repaired sandbox") {
		t.Errorf("it reported %q", w.reports)
	}
}

func TestAnOptInFindsASandboxThatHasNoProcessYet(t *testing.T) {
	w := running(t)
	p := w.create("plain", "web")
	check(t, w.Add(t.Context(), p.request()))
	p.label("ambient")
	p.becomes(enrolled)
}

func TestAnnotations(t *testing.T) {
	w := running(t)
	p := w.launch("mesh", "web")
	p.becomes(enrolled)

	p.annotate(enrol.AnnotationRedirection, "disabled")
	p.becomes("annotated:disabled " + outside)
	w.reported("web MeshOptOut")
	p.annotate(enrol.AnnotationRedirection, "")
	p.becomes(enrolled)

	p.annotate(annotationDNS, "false")
	p.becomes("annotated:enabled rules:outdated proxy probes") // Which is to say, not those of the defaults.
	p.annotate(annotationDNS, "perhaps")
	p.becomes(enrolled)
	w.reported("web MeshAnnotationIgnored")
	check(t, nodetest.Equal(w.starts.Load(), 2))

	p.annotate(enrol.AnnotationRedirection, "pending")
	p.becomes(enrolled)
	w.reported("web repaired annotation")

	impostor := w.launch("plain", "impostor")
	impostor.annotate(enrol.AnnotationRedirection, "enabled")
	impostor.becomes(outside)
}

func TestDisabledIsNeverOverwrittenUnlessTheOperatorSaysSo(t *testing.T) {
	w := newFixture(t)
	p := w.create("mesh", "web").run()
	for _, before := range []string{"no annotations", "others", "ours"} {
		stale := NewPod(w.objects["web"])
		p.annotate(enrol.AnnotationRedirection, "disabled")
		if w.patch(t.Context(), stale, patch(stale, enrol.Enabled)) == nil {
			t.Errorf("a patch from before the opt-out, when the pod had %s, was applied", before)
		}
		p.edit(func(object *corev1.Pod) { object.Annotations = map[string]string{"other": "x"} })
		if before == "others" {
			p.annotate(enrol.AnnotationRedirection, "pending")
		}
	}
	p.annotate(enrol.AnnotationRedirection, "disabled")
	w.rule.IgnoreDisabled = true
	w.start()
	w.connect()
	p.becomes(enrolled)
}

func TestBadInterfaceNamesAreIgnored(t *testing.T) {
	names := " docker0, br-+ ,,a/b,*,0123456789abcdef,é," + strings.Repeat("x,", 100)
	w := decide(enrol.Default(), defaults,
		&Pod{Pod: enrol.Pod{Annotations: map[string]string{annotationInterfaces: names}}}, &ambient)
	if got := w.capture.VirtualInterfaces; len(got) > maxVirtualInterfaces ||
		fmt.Sprint(got[:3]) != "[docker0 br-* x]" || strings.Count(w.ignored, ";") != 4 {
		t.Errorf("got %q, ignoring %s", got, w.ignored)
	}
}

func TestTheAuditRepairs(t *testing.T) {
	w := running(t)
	p, other := w.launch("mesh", "web"), w.launch("plain", "other")
	p.becomes(enrolled)
	audit := func(want string) {
		t.Helper()
		w.Audit(t.Context())
		p.becomes(enrolled)
		other.becomes(outside)
		w.reported(want)
	}

	// Remove takes several steps. A reconcile between two of them would make two repairs of it.
	check(t, w.withPodState(p.uid, func(*podState) error {
		p.kernel((*capture.Session).Remove)
		return nil
	}))
	audit("web repaired rules")

	w.ztunnel.Stop()
	check(t, nodetest.Equal(p.status().State, StatePending))
	audit("web repaired proxy")

	other.kernel(func(kernel *capture.Session) error { return kernel.Apply(defaults) })
	check(t, nodetest.Equal(other.status().State, StateReleasing))
	audit("other repaired rules")

	// The status still has the old address, and the old namespace is still mounted.
	old := *p
	p.endProcess()
	p.Sandbox = w.node.NewSandbox(t)
	w.node.StartProcess(t, p.Netns, "0::/pod"+p.uid+"/pause")
	w.Audit(t.Context())
	p.becomes("annotated:enabled rules:intact proxy")
	old.awaitNetnsClosed()
	p.run()
	audit("web repaired sandbox")
}

func TestAHostNetworkPodThatVisitsCostsNoPodItsRules(t *testing.T) {
	w := running(t)
	daemon, p := w.create("plain", "daemon"), w.create("mesh", "web")
	daemon.edit(func(object *corev1.Pod) { object.Spec.HostNetwork, object.Status.Phase = true, corev1.PodRunning })
	w.node.StartProcess(t, p.Netns, "0::/pod"+daemon.uid+"/cni")
	check(t, w.Add(t.Context(), p.request()))
	p.run().becomes(enrolled)
	w.Audit(t.Context())
	check(t, nodetest.Equal(p.describe(), enrolled))
	w.reported()
}

func TestAPodThatMissedThePluginIsCaught(t *testing.T) {
	w := running(t)
	p := w.create("mesh", "web")
	nodetest.Eventually(t, func() error { return nodetest.Equal(w.Census()[StatePending], 1) })
	p.run().becomes(enrolled)
	w.reported("web repaired sandbox")

	p.tearDown()
	w.Audit(t.Context())
	p.becomes("annotated:pending rules:intact")
	p.awaitNetnsClosed()
	w.reported("web failed sandbox")
}

// occupyTable makes a table another program's, which the kernel lets nobody else change until the socket closes.
func (p *pod) occupyTable(name string) (vacate func() error) {
	conn := nodetest.Must(mdnetlink.Dial(unix.NETLINK_NETFILTER, &mdnetlink.Config{NetNS: p.Netns.Fd()}))(p.w)
	const owned = 2 // NFT_TABLE_F_OWNER
	table := nodetest.Must(mdnetlink.MarshalAttributes([]mdnetlink.Attribute{
		{Type: unix.NFTA_TABLE_NAME, Data: []byte(name + "\x00")},
		{Type: unix.NFTA_TABLE_FLAGS, Data: []byte{0, 0, 0, owned}},
	}))(p.w)
	message := func(kind mdnetlink.HeaderType, data ...byte) mdnetlink.Message {
		return mdnetlink.Message{Header: mdnetlink.Header{Type: kind, Flags: mdnetlink.Request}, Data: data}
	}
	nodetest.Must(conn.SendMessages([]mdnetlink.Message{
		message(unix.NFNL_MSG_BATCH_BEGIN, 0, 0, 0, unix.NFNL_SUBSYS_NFTABLES),
		message(unix.NFNL_SUBSYS_NFTABLES<<8|unix.NFT_MSG_NEWTABLE,
			append([]byte{unix.NFPROTO_INET, 0, 0, 0}, table...)...),
		message(unix.NFNL_MSG_BATCH_END, 0, 0, 0, unix.NFNL_SUBSYS_NFTABLES),
	}))(p.w)
	return conn.Close
}

func TestAPodThatCannotBeRepairedIsPendingAndBlocked(t *testing.T) {
	w := running(t)
	p := w.launch("plain", "web")
	stopServer := nodetest.Serve(t, p.Netns, zdstest.PortHBONE)
	p.label("ambient")
	p.becomes("annotated:pending rules:intact blocked probes")
	check(t, nodetest.Equal(p.status().State, StateBlocked))
	w.reported("web failed proxy")
	stopServer()
	p.becomes(enrolled)
	w.reported("web repaired proxy")

	p.label("none")
	p.becomes(outside)
	vacate := p.occupyTable("mizzen")
	p.label("ambient")
	p.becomes("annotated:pending rules:altered blocked probes")
	w.reported("web failed rules")
	// A retry that the table's disappearance interrupts would be reported as a second failure.
	check(t, w.withPodState(p.uid, func(*podState) error { return vacate() }))
	p.becomes(enrolled)
	w.reported("web repaired rules")
}

func TestRestartsChangeNothing(t *testing.T) {
	w := newFixture(t)
	w.start()
	hangUp := w.connect()
	p, hidden, leaver, gone := w.launch("mesh", "web"), w.launch("mesh", "hidden"), w.launch("mesh",
		"leaver"), w.launch("mesh", "gone")
	for _, each := range []*pod{p, hidden, leaver, gone} {
		each.becomes(enrolled)
	}

	hangUp()
	w.ztunnel.Stop()
	w.Audit(t.Context())
	p.becomes("annotated:enabled rules:intact probes")
	hangUp = w.connect()
	p.becomes(enrolled)
	w.stopAgent()
	hangUp()
	check(t, nodetest.Equal(fmt.Sprint(w.writes), "[enabled enabled enabled enabled]"))

	p.edit(func(object *corev1.Pod) { object.Status.PodIPs = nil }) // As after kubelet restarts.
	hidden.endProcess()
	leaver.label("none")
	gone.delete()
	w.starts.Store(0)
	w.start()
	w.connect()
	p.becomes(enrolled)
	leaver.becomes(outside)
	gone.becomes("rules:intact")
	hidden.becomes("annotated:pending rules:intact proxy probes")
	w.node.StartProcess(t, hidden.Netns, "0::/pod"+hidden.uid+"/app")
	w.Audit(t.Context())
	hidden.becomes(enrolled)
	w.reported("hidden failed sandbox", "hidden repaired sandbox")
	check(t, nodetest.Equal(w.starts.Load(), 0))
}

func TestWithoutZtunnelAnOptInIsPending(t *testing.T) {
	w := newFixture(t)
	p := w.create("mesh", "web").run()
	w.start()
	p.becomes("annotated:pending rules:intact probes")
	w.reported()
	w.Audit(t.Context())
	w.connect()
	p.becomes(enrolled)
	w.reported("web failed proxy", "web repaired proxy")
}

func TestNothingLeaks(t *testing.T) {
	w := newFixture(t)
	start, inAdd, proceed := w.ztunnel.Start, make(chan struct{}), make(chan struct{})
	w.ztunnel.Start = func(info *zdsapi.WorkloadInfo, ns *os.File) (func(), error) {
		if info.GetName() == "doomed" {
			close(inAdd)
			<-proceed
		}
		return start(info, ns)
	}
	w.start()
	w.connect()

	job := w.launch("mesh", "job")
	job.edit(func(object *corev1.Pod) { object.Status.Phase = corev1.PodSucceeded })
	job.becomes(outside)
	job.awaitNetnsClosed()

	first := w.launch("mesh", "web")
	second := w.launch("mesh", "web")
	second.becomes(enrolled)
	first.becomes("rules:intact")
	first.awaitNetnsClosed()

	// The DEL of a sandbox that has been replaced must not touch its successor.
	replaced := *second
	second.tearDown()
	second.Sandbox = w.node.NewSandbox(t)
	check(t, errors.Join(w.Add(t.Context(), second.request()), w.Del(t.Context(), replaced.request()),
		w.Del(t.Context(), first.request())))
	second.becomes(enrolled)
	replaced.awaitNetnsClosed()
	check(t, w.Del(t.Context(), second.request()))
	second.awaitNetnsClosed()

	doomed, added := w.create("mesh", "doomed"), make(chan error)
	go func() { added <- w.Add(t.Context(), doomed.request()) }()
	<-inAdd
	doomed.delete()
	close(proceed)
	t.Log("the ADD, which may end either way:", <-added)
	doomed.becomes("rules:intact")
	doomed.awaitNetnsClosed()

	job.delete()
	second.delete()
	nodetest.Eventually(t, func() error {
		w.annotator.mu.Lock()
		defer w.annotator.mu.Unlock()
		return nodetest.Equal(len(w.snapshot())+len(w.annotator.reports)+len(w.options.Host.Pods())+
			len(w.ztunnel.Proxies()), 0)
	})
}

func TestReleaseIsDoneOnlyWhenTheAnnotationsAre(t *testing.T) {
	w := running(t)
	p := w.launch("mesh", "web")
	p.becomes(enrolled)
	w.apiDown.Store(true)
	w.Release(Released)
	w.Audit(t.Context())
	p.becomes("annotated:enabled " + outside)
	check(t, nodetest.Equal(fmt.Sprint(w.Unreleased()), "[mesh/web]"))
	w.apiDown.Store(false)
	w.launch("mesh", "late").becomes(outside)
	nodetest.Eventually(t, func() error { return nodetest.Equal(len(w.Unreleased()), 0) })
	p.awaitNetnsClosed()
}
