package harness

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/encoding/protowire"
)

// Ztunnel is the stock ztunnel in a network namespace of its own. The harness plays its node agent.
type Ztunnel struct {
	*Process
	netns *Netns
	zds   *net.UnixConn
}

// ZtunnelOptions say how a ztunnel finds and trusts its control plane, and who it is.
type ZtunnelOptions struct {
	// CA is nil if that is the control plane.
	Plane, CA    *Plane
	Roots, Token string
	// Pod is its own pod in istio-system, and Node the node of that.
	Pod, Node string
	Env       []string
}

// StartZtunnel runs $ZTUNNEL_BIN until it is ready, or skips the test.
func StartZtunnel(t testing.TB, o ZtunnelOptions) *Ztunnel {
	t.Helper()
	program := Peer(t, "ZTUNNEL_BIN")
	z := &Ztunnel{netns: NewNetns(t)}
	dir, err := os.MkdirTemp("", "ztunnel") // A test's own folder can be too long a path for a socket.
	Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket, roots := filepath.Join(dir, "zds.sock"), filepath.Join(dir, "roots.pem")
	WriteFile(t, roots, o.Roots)
	agent, err := net.ListenUnix("unixpacket", &net.UnixAddr{Name: socket})
	Must(t, err)
	defer agent.Close()
	plane := NewRelay(t, z.netns.Listen(t, "127.0.0.1:15012"), o.Plane.Secure).Address
	ca := NewRelay(t, z.netns.Listen(t, "127.0.0.1:15013"), cmp.Or(o.CA, o.Plane).Secure).Address

	z.Process, err = Start(dir, append([]string{
		"XDS_ADDRESS=" + plane, "XDS_ROOT_CA=" + roots, "ALT_XDS_HOSTNAME=istiod.istio-system.svc",
		"CA_ADDRESS=" + ca, "CA_ROOT_CA=" + roots, "ALT_CA_HOSTNAME=istiod.istio-system.svc",
		"AUTH_TOKEN=" + o.Token, "POD_NAME=" + o.Pod, "POD_NAMESPACE=istio-system", "NODE_NAME=" + o.Node,
		"INSTANCE_IP=127.0.0.1",
		"ISTIO_META_CLUSTER_ID=Kubernetes", "INPOD_UDS=" + socket, "ENABLE_ORIG_SRC=false", "IPV6_ENABLED=false",
		"RUST_LOG=info",
	}, o.Env...), "ip", "netns", "exec", z.netns.name, program)
	Must(t, err)
	t.Cleanup(func() {
		z.Stop()
		if log := z.Log(); t.Failed() {
			t.Logf("the log of %s:\n%s", o.Pod, log[max(0, len(log)-8000):])
		}
	})

	Must(t, agent.SetDeadline(time.Now().Add(Timeout))) // It dials once it has had both types over xDS.
	z.zds, err = agent.AcceptUnix()
	Must(t, err)
	t.Cleanup(func() { _ = z.zds.Close() })
	z.read(t)                    // Its hello.
	z.tell(t, field(3, ""), nil) // The end of an empty snapshot.
	Eventually(t, func() error {
		_, err := z.Get("15021", "/healthz/ready")
		return err
	})
	return z
}

// captureRules send a pod's TCP and DNS to ztunnel, whose own sockets have the mark 1337.
const captureRules = `table ip capture {
	chain prerouting {
		type nat hook prerouting priority dstnat
		tcp dport != 15008 redirect to 15006
	}
	chain output {
		type nat hook output priority -100
		meta mark 1337 accept
		oif lo accept
		udp dport 53 redirect to 15053
		meta l4proto tcp redirect to 15001
	}
}`

func (n *Netns) capture(t testing.TB) {
	t.Helper()
	run(t, captureRules, "ip", "netns", "exec", n.name, "nft", "-f", "-")
}

// Enrol captures a pod's traffic and hands the pod to the ztunnel.
func (z *Ztunnel) Enrol(t testing.TB, pod *Netns, namespace, name, account string) {
	t.Helper()
	pod.capture(t)
	info := field(1, name) + field(2, namespace) + field(3, account)
	z.tell(t, field(1, field(1, namespace+"/"+name)+field(2, info)), unix.UnixRights(int(pod.file.Fd())))
}

func field(number protowire.Number, content string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), content))
}

func (z *Ztunnel) tell(t testing.TB, message string, descriptors []byte) {
	t.Helper()
	_, _, err := z.zds.WriteMsgUnix([]byte(message), descriptors, nil)
	Must(t, err)
	if ack := z.read(t); !bytes.Equal(ack, []byte(field(1, ""))) {
		t.Fatalf("ztunnel answered %q", ack)
	}
}

func (z *Ztunnel) read(t testing.TB) []byte {
	t.Helper()
	Must(t, z.zds.SetReadDeadline(time.Now().Add(Timeout)))
	packet := make([]byte, 1024)
	n, err := z.zds.Read(packet)
	Must(t, err)
	return packet[:n]
}

// Dump returns all that the ztunnel holds.
func (z *Ztunnel) Dump() (string, error) { return z.Get("15000", "/config_dump") }

// Get reads a route on one of the ztunnel's own ports: 15000 has /config_dump, and 15020 /metrics.
func (z *Ztunnel) Get(port, path string) (string, error) {
	conn, err := z.netns.Dial("tcp", "127.0.0.1:"+port)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, "GET "+path+" HTTP/1.0\r\n\r\n"); err != nil {
		return "", err
	}
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return "", err
	}
	return readReply(path, reply)
}
