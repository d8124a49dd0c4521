package xds

import (
	"cmp"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mizzen-mesh/mizzen/internal/identity"
	"github.com/mizzen-mesh/mizzen/pilot/internal/serve/budget"
)

// maxUnanswered bounds what is remembered of responses that a client has yet to ACK.
const maxUnanswered = 64

// client is the part of a stream that other goroutines use: who it is, how to wake it and how far it has got.
type client struct {
	Node
	number    uint64
	address   string
	caller    *identity.Caller // Nil on the plaintext port.
	class     budget.Class
	connected time.Time
	wake      chan struct{}

	mu    sync.Mutex
	nonce uint64
	types map[string]*progress
}

// progress is how far a client has got with one type.
type progress struct {
	metrics     *typeMetrics
	sent        uint64
	sentAt      time.Time
	answered    uint64
	awaited     uint64
	onAnswer    func()
	rejection   string     // Of the last response.
	rejected    rejections // Of earlier ones too. It is kept for a waypoint's listeners and clusters.
	outstanding []outstanding
}

type outstanding struct {
	nonce  uint64
	queued time.Time
}

func (c *client) wakeUp() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *client) subscribed(typeURL string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.types[typeURL] = &progress{metrics: metricsOf(typeURL)}
}

// sending gives r its nonce.
func (c *client) sending(r *response, now time.Time) *typeMetrics {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nonce++
	r.setNonce(c.nonce)
	p := c.types[r.typeURL]
	p.sent, p.sentAt = c.nonce, now
	if r.tracked != nil {
		p.rejected.sent(c.nonce, r.tracked)
	}
	if r.answered != nil {
		p.awaited, p.onAnswer = c.nonce, r.answered
	}
	if !r.queued.IsZero() && len(p.outstanding) < maxUnanswered {
		p.outstanding = append(p.outstanding, outstanding{c.nonce, r.queued})
	}
	return p.metrics
}

// answered notes an ACK or a NACK. Nothing is sent again after a NACK: the same bytes would be rejected again.
func (c *client) answered(r *request) {
	nonce, err := strconv.ParseUint(r.nonce, 10, 64)
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.types[r.typeURL]
	if err != nil || p == nil || nonce <= p.answered || nonce > p.sent {
		return
	}
	if p.answered < p.awaited && p.awaited <= nonce {
		p.onAnswer()
		c.wakeUp()
	}
	p.answered, p.rejection = nonce, ""
	if r.rejected {
		p.rejection = "rejected: " + r.reason[:min(len(r.reason), 4096)]
		p.metrics.rejects.Inc()
		slog.Warn("a proxy rejected its configuration", "proxy", c.ID, "type", r.typeURL, "reason", p.rejection)
	}
	p.rejected.answered(nonce, p.rejection)
	p.outstanding = slices.DeleteFunc(p.outstanding, func(o outstanding) bool {
		if o.nonce == nonce && !r.rejected {
			p.metrics.changeToACK.Observe(time.Since(o.queued).Seconds())
		}
		return o.nonce <= nonce
	})
}

// awaitingACK reports whether an awaited response of that type has yet to be answered.
func (c *client) awaitingACK(typeURL string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.types[typeURL]
	return p.answered < p.awaited
}

// isLatest reports whether r answers the last response of its type.
func (c *client) isLatest(r *request) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.types[r.typeURL]
	return p != nil && r.nonce == strconv.FormatUint(p.sent, 10)
}

// Client is the state of one stream.
type Client struct {
	Node
	Address string `json:"address"`
	// Identity is what the client proved; empty on the plaintext port.
	Identity  string    `json:"identity,omitempty"`
	Connected time.Time `json:"connected"`
	// Types is keyed by type URL.
	Types map[string]TypeState `json:"types"`
}

// TypeState is how far a client has got with one type.
type TypeState struct {
	// State is NOT_SENT, STALE while the last response awaits an answer, SYNCED, or ERROR after a NACK.
	State    string    `json:"state"`
	LastSent time.Time `json:"last_sent,omitzero"`
	Error    string    `json:"error,omitempty"`
}

func (c *client) state() Client {
	c.mu.Lock()
	defer c.mu.Unlock()
	out := Client{Node: c.Node, Address: c.address, Connected: c.connected, Types: map[string]TypeState{}}
	if c.caller != nil {
		out.Identity = c.caller.String()
	}
	for typeURL, p := range c.types {
		rejection := cmp.Or(p.rejection, p.rejected.standing())
		t := TypeState{State: "SYNCED", LastSent: p.sentAt, Error: strings.ToValidUTF8(rejection, "")}
		switch {
		case rejection != "":
			t.State = "ERROR"
		case p.sent == 0:
			t.State = "NOT_SENT"
		case p.answered < p.sent:
			t.State = "STALE"
		}
		out.Types[typeURL] = t
	}
	return out
}
