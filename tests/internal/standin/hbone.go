package standin

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// This file has HTTP/2 CONNECT, for both ends. It is written on frames because net/http's server cannot end its half of
// a stream and go on reading the other, and TCP needs that.

// The flow-control windows are the stock ztunnel's. What a waypoint does for slow callers depends on them.
const (
	streamWindow     = 4 << 20
	connectionWindow = 16 << 20

	defaultWindow = 65535
	maxFrame      = 16 << 10
	maxStreams    = 100
)

// session is one HTTP/2 connection.
type session struct {
	conn net.Conn

	writing sync.Mutex // It is taken before mu.
	framer  *http2.Framer
	headers bytes.Buffer
	encoder *hpack.Encoder
	nextID  uint32

	mu      sync.Mutex
	changed *sync.Cond
	streams map[uint32]*stream
	// sendWindow is the connection's, and initialWindow that of each new stream.
	sendWindow, initialWindow int
	draining                  bool
}

// stream is one tunnel. The session's mu guards its fields.
type stream struct {
	*session
	id         uint32
	sendWindow int
	status     string
	received   bytes.Buffer
	// readErr follows the received data, and is io.EOF after a clean end. writeErr stops writes.
	readErr, writeErr error
}

func newSession(conn net.Conn) (*session, error) {
	s := &session{
		conn: conn, framer: http2.NewFramer(conn, conn), nextID: 1, streams: map[uint32]*stream{},
		sendWindow: defaultWindow, initialWindow: defaultWindow,
	}
	s.changed, s.encoder = sync.NewCond(&s.mu), hpack.NewEncoder(&s.headers)
	s.framer.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	return s, errors.Join(
		s.framer.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: streamWindow}),
		s.framer.WriteWindowUpdate(0, connectionWindow-defaultWindow))
}

// clientSession starts one on which [session.connect] can open tunnels.
func clientSession(conn net.Conn) (*session, error) {
	if _, err := io.WriteString(conn, http2.ClientPreface); err != nil {
		return nil, err
	}
	s, err := newSession(conn)
	go s.run(nil)
	return s, err
}

// serveSession calls accept in a new goroutine for each CONNECT request, until the connection ends.
func serveSession(conn net.Conn, accept func(t *stream, authority string)) error {
	if _, err := io.ReadFull(conn, make([]byte, len(http2.ClientPreface))); err != nil {
		return err
	}
	s, err := newSession(conn)
	s.run(accept)
	return err
}

func (s *session) run(accept func(*stream, string)) {
	var err error
	for err == nil {
		var frame http2.Frame
		frame, err = s.framer.ReadFrame()
		if err == nil {
			s.record(frame, accept)
			err = s.acknowledge(frame)
		}
	}
	_ = s.conn.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.draining = true
	for _, t := range s.streams {
		t.fail(fmt.Errorf("the HBONE connection ended: %w", err))
	}
	s.changed.Broadcast()
}

func (s *session) acknowledge(frame http2.Frame) error {
	switch f := frame.(type) {
	case *http2.SettingsFrame:
		if !f.IsAck() {
			return s.write(s.framer.WriteSettingsAck)
		}
	case *http2.PingFrame:
		if !f.IsAck() {
			return s.write(func() error { return s.framer.WritePing(true, f.Data) })
		}
	}
	return nil
}

func (s *session) write(frames func() error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	return frames()
}

// record applies a frame to the state of the session, and wakes whoever waits for that.
func (s *session) record(frame http2.Frame, accept func(*stream, string)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.changed.Broadcast()
	id := frame.Header().StreamID
	t := cmp.Or(s.streams[id], &stream{}) // A frame for a closed stream changes only this blank.
	switch f := frame.(type) {
	case *http2.SettingsFrame:
		if size, set := f.Value(http2.SettingInitialWindowSize); set {
			for _, t := range s.streams {
				t.sendWindow += int(size) - s.initialWindow
			}
			s.initialWindow = int(size)
		}
	case *http2.WindowUpdateFrame:
		t.sendWindow += int(f.Increment)
		if id == 0 {
			s.sendWindow += int(f.Increment)
		}
	case *http2.MetaHeadersFrame:
		if f.PseudoValue("method") == "CONNECT" && accept != nil {
			t = s.addStream(id)
			go accept(t, f.PseudoValue("authority"))
		}
		t.status = cmp.Or(t.status, f.PseudoValue("status"))
		if f.StreamEnded() {
			t.readErr = io.EOF
		}
	case *http2.DataFrame:
		t.received.Write(f.Data())
		if f.StreamEnded() {
			t.readErr = io.EOF
		}
		if t.session == nil {
			go s.release(0, len(f.Data()))
		}
	case *http2.RSTStreamFrame:
		if f.ErrCode == http2.ErrCodeNo { // The stock ztunnel passes this on as a clean end.
			t.readErr = io.EOF
		}
		t.fail(http2.StreamError{StreamID: id, Code: f.ErrCode})
	case *http2.GoAwayFrame:
		s.draining = true
	}
}

func (s *session) addStream(id uint32) *stream {
	s.streams[id] = &stream{session: s, id: id, sendWindow: s.initialWindow}
	return s.streams[id]
}

// release lets the peer send so many more bytes. Stream 0 is the connection.
func (s *session) release(id uint32, bytes int) {
	if bytes > 0 {
		// The reader sees the failure.
		_ = s.write(func() error { return s.framer.WriteWindowUpdate(id, uint32(bytes)) })
	}
}

func (s *session) hasRoom() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.draining && len(s.streams) < maxStreams
}

// writeHeaders needs the writing lock.
func (s *session) writeHeaders(id uint32, fields ...hpack.HeaderField) error {
	s.headers.Reset()
	for _, field := range fields {
		_ = s.encoder.WriteField(field) // It writes to memory.
	}
	return s.framer.WriteHeaders(http2.HeadersFrameParam{
		StreamID: id, BlockFragment: s.headers.Bytes(), EndHeaders: true,
	})
}

// connect opens a tunnel to an IP and port. Baggage names the caller.
func (s *session) connect(authority, baggage string) (t *stream, err error) {
	err = s.write(func() error {
		s.mu.Lock()
		t = s.addStream(s.nextID)
		s.mu.Unlock()
		s.nextID += 2
		return s.writeHeaders(t.id,
			hpack.HeaderField{Name: ":method", Value: "CONNECT"},
			hpack.HeaderField{Name: ":authority", Value: authority},
			hpack.HeaderField{Name: "baggage", Value: baggage})
	})
	s.mu.Lock()
	for err == nil && t.status == "" && t.readErr == nil {
		s.changed.Wait()
	}
	if err == nil && t.status != "200" {
		err = errors.Join(fmt.Errorf("CONNECT %s: status %q", authority, t.status), t.writeErr)
	}
	s.mu.Unlock()
	if err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

func (t *stream) answer(status int) error {
	return t.write(func() error {
		return t.writeHeaders(t.id, hpack.HeaderField{Name: ":status", Value: strconv.Itoa(status)})
	})
}

func (t *stream) fail(err error) {
	t.readErr, t.writeErr = cmp.Or(t.readErr, err), cmp.Or(t.writeErr, err)
}

func (t *stream) Read(p []byte) (int, error) {
	t.mu.Lock()
	for t.received.Len() == 0 && t.readErr == nil {
		t.changed.Wait()
	}
	n, _ := t.received.Read(p)
	err := t.readErr
	t.mu.Unlock()
	if n == 0 {
		return 0, err
	}
	t.release(0, n)
	if err == nil {
		t.release(t.id, n)
	}
	return n, nil
}

func (t *stream) Write(p []byte) (written int, err error) {
	for written < len(p) {
		t.mu.Lock()
		for min(t.sendWindow, t.session.sendWindow) <= 0 && t.writeErr == nil {
			t.changed.Wait()
		}
		if err = t.writeErr; err != nil {
			t.mu.Unlock()
			return written, err
		}
		n := min(len(p)-written, maxFrame, t.sendWindow, t.session.sendWindow)
		t.sendWindow -= n
		t.session.sendWindow -= n
		t.mu.Unlock()
		if err := t.write(func() error { return t.framer.WriteData(t.id, false, p[written:written+n]) }); err != nil {
			return written, err
		}
		written += n
	}
	return written, nil
}

var errWriteClosed = errors.New("the stream is closed for writing")

// CloseWrite ends our half of the tunnel.
func (t *stream) CloseWrite() error {
	t.mu.Lock()
	err := t.writeErr
	t.writeErr = cmp.Or(err, errWriteClosed)
	t.mu.Unlock()
	if err != nil {
		return err
	}
	return t.write(func() error { return t.framer.WriteData(t.id, true, nil) })
}

// Close resets the stream, unless both halves have ended.
func (t *stream) Close() error {
	t.mu.Lock()
	open, unread := t.readErr == nil || t.writeErr == nil, t.received.Len()
	t.fail(net.ErrClosed)
	t.received.Reset()
	delete(t.streams, t.id)
	t.changed.Broadcast()
	t.mu.Unlock()
	t.release(0, unread)
	if !open {
		return nil
	}
	return t.write(func() error { return t.framer.WriteRSTStream(t.id, http2.ErrCodeCancel) })
}
