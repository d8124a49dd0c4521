package zds

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/mizzen-mesh/mizzen/cni/internal/podnetns"
	"github.com/mizzen-mesh/mizzen/pkg/zdsapi"
)

// refusal is an error that ztunnel answered with. Any other error ends the connection.
type refusal string

func (r refusal) Error() string { return "ztunnel refused the pod: " + string(r) }

// conn is one ztunnel. Answers carry no ID and match requests by order, so only one request is out at a time.
type conn struct {
	server  *Server
	socket  *net.UnixConn
	packets chan []byte
	// alive ends with the connection, and has the reason as its cause.
	alive context.Context
	fail  context.CancelCauseFunc
	work  sync.WaitGroup

	// requestMu is held for the whole snapshot, and then for each update.
	requestMu sync.Mutex
	accepted  map[string]*entry // What ztunnel has accepted. Guarded by Server.mu.
	// refused has ztunnel's error for each pod that it refused, by UID. Guarded by Server.mu.
	refused map[string]string
}

func newConn(s *Server, socket *net.UnixConn) *conn {
	return &conn{
		server: s, socket: socket, packets: make(chan []byte, 1), accepted: map[string]*entry{},
		refused: map[string]string{},
	}
}

// run returns why the connection ended.
func (c *conn) run(ctx context.Context) error {
	c.alive, c.fail = context.WithCancelCause(ctx)
	c.work.Go(func() { c.fail(c.read()) })
	if err := c.sendSnapshot(); err != nil {
		c.fail(err)
	}
	<-c.alive.Done()
	c.server.unregister(c)
	c.socket.Close()
	c.work.Wait()
	return context.Cause(c.alive)
}

// read runs all the time, so that a ztunnel's end is noticed at once.
func (c *conn) read() error {
	buffer := make([]byte, 16<<10)
	for {
		n, err := c.socket.Read(buffer)
		if err != nil {
			return err
		}
		select {
		case c.packets <- append([]byte(nil), buffer[:n]...):
		default:
			return errors.New("ztunnel sent a message that the agent did not ask for")
		}
	}
}

func (c *conn) receive(message proto.Message) error {
	select {
	case packet := <-c.packets:
		return proto.Unmarshal(packet, message)
	case <-time.After(c.server.Timeout):
		return fmt.Errorf("ztunnel did not answer for %s", c.server.Timeout)
	case <-c.alive.Done():
		return context.Cause(c.alive)
	}
}

func (c *conn) sendSnapshot() error {
	var hello zdsapi.ZdsHello
	if err := c.receive(&hello); err != nil {
		return fmt.Errorf("read the hello: %w", err)
	}
	if hello.GetVersion() != zdsapi.Version_V1 {
		slog.Warn("ztunnel speaks an unknown version of ZDS; trying V1", "version", hello.GetVersion())
	}
	c.requestMu.Lock()
	defer c.requestMu.Unlock()
	uids := c.server.register(c)
	for _, uid := range uids {
		if err := c.syncPod(uid, true); err != nil && c.alive.Err() != nil {
			return err
		}
	}
	if err := c.exchange(&zdsapi.WorkloadRequest{
		Payload: &zdsapi.WorkloadRequest_SnapshotSent{SnapshotSent: &zdsapi.SnapshotSent{}},
	}, nil); err != nil {
		return err
	}
	slog.Info("ztunnel connected", "pods", len(uids))
	c.server.changed()
	return nil
}

func (c *conn) update(uid string) error {
	c.requestMu.Lock()
	defer c.requestMu.Unlock()
	return c.syncPod(uid, false)
}

// syncPod sends the difference between what is wanted of a pod right now and what this ztunnel has.
func (c *conn) syncPod(uid string, inSnapshot bool) error {
	want, accepted, ns, err := c.lookUp(uid)
	if err != nil {
		c.fail(err) // A snapshot without this pod would stop its proxy.
		return err
	}
	if ns != nil {
		defer ns.Close()
	}
	if want == accepted {
		return context.Cause(c.alive)
	}
	// A kept proxy is left running, and ztunnel replaces it if the add names another namespace.
	if accepted != nil && (want == nil || accepted.ns != nil) {
		if err := c.remove(uid); err != nil {
			return err
		}
	}
	switch {
	case want == nil:
		return nil
	case ns != nil:
		err = c.add(want.pod, ns)
	case inSnapshot: // At any other time a keep makes ztunnel exit.
		err = c.exchange(&zdsapi.WorkloadRequest{
			Payload: &zdsapi.WorkloadRequest_Keep{Keep: &zdsapi.KeepWorkload{Uid: uid}},
		}, nil)
	}
	if err == nil {
		c.setAccepted(uid, want)
	}
	return err
}

// lookUp returns the wanted and the accepted entry. If a namespace has to be sent, it also returns a new handle, which
// the caller must close.
func (c *conn) lookUp(uid string) (want, accepted *entry, ns *podnetns.Handle, err error) {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	want, accepted = c.server.pods[uid], c.accepted[uid]
	if want != accepted && want != nil && want.ns != nil {
		ns, err = want.ns.Clone()
	}
	return want, accepted, ns, err
}

func (c *conn) setAccepted(uid string, accepted *entry) {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	delete(c.refused, uid)
	if accepted == nil {
		delete(c.accepted, uid)
	} else {
		c.accepted[uid] = accepted
	}
}

func (c *conn) add(pod Pod, ns *podnetns.Handle) error {
	err := c.exchange(&zdsapi.WorkloadRequest{Payload: &zdsapi.WorkloadRequest_Add{Add: &zdsapi.AddWorkload{
		Uid: pod.UID, WorkloadInfo: &zdsapi.WorkloadInfo{
			Name: pod.Name, Namespace: pod.Namespace, ServiceAccount: pod.ServiceAccount,
		},
	}}}, unix.UnixRights(ns.Fd()))
	if _, refused := errors.AsType[refusal](err); refused {
		slog.Warn("ztunnel refused a pod", "pod", pod.Namespace+"/"+pod.Name, "cause", err)
		// Otherwise ztunnel keeps the namespace, and stays unready while it retries.
		if err := c.remove(pod.UID); err != nil {
			return err
		}
		c.server.mu.Lock()
		defer c.server.mu.Unlock()
		if c.server.pods[pod.UID] != nil {
			c.refused[pod.UID] = err.Error()
		}
	}
	return err
}

func (c *conn) remove(uid string) error {
	if err := c.exchange(&zdsapi.WorkloadRequest{
		Payload: &zdsapi.WorkloadRequest_Del{Del: &zdsapi.DelWorkload{Uid: uid}},
	}, nil); err != nil {
		c.fail(err) // If it was refused, only a new snapshot stops the proxy.
		return ErrNoZtunnel
	}
	c.setAccepted(uid, nil)
	return nil
}

// exchange ends the connection unless it gets an answer, since a late one would be taken for the next request's.
func (c *conn) exchange(request *zdsapi.WorkloadRequest, descriptors []byte) error {
	var response zdsapi.WorkloadResponse
	err := c.send(request, descriptors)
	if err == nil {
		err = c.receive(&response)
	}
	if err == nil && response.GetAck() == nil {
		err = errors.New("ztunnel answered with no acknowledgement")
	}
	if err != nil {
		c.fail(err)
		return err
	}
	if message := response.GetAck().GetError(); message != "" {
		return refusal(message)
	}
	return nil
}

func (c *conn) send(request *zdsapi.WorkloadRequest, descriptors []byte) error {
	if err := context.Cause(c.alive); err != nil {
		return err
	}
	packet, err := proto.Marshal(request)
	if err != nil {
		return err
	}
	if err := c.socket.SetWriteDeadline(time.Now().Add(c.server.Timeout)); err != nil {
		return err
	}
	_, _, err = c.socket.WriteMsgUnix(packet, descriptors, nil)
	return err
}
